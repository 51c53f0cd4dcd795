"""Proposes configurations by any method, and never the same one twice."""

import random
from collections.abc import Iterable, Iterator

from tuner.config import Params, Sweep
from tuner.config.document import canonical
from tuner.records import Trial

ADAPTIVE_METHODS = ("tpe", "gp", "cmaes", "nsga2")
_SAMPLER_TRIES = 2
_DRAWS_BEFORE_LISTING = 50
_DRAWS_BEFORE_GIVING_UP = 5000


class Proposer:
    def __init__(self, sweep: Sweep, earlier: Iterable[Trial] = (), width: int = 1) -> None:
        """`earlier` holds a resumed sweep's trials; `width` is how many trials run at once."""
        self._sweep = sweep
        self._grid = sweep.space.grid()
        trials = list(earlier)
        self._seen = {canonical(trial.params) for trial in trials}
        self._sampler = None
        if sweep.settings.method not in ("grid", "random") and sweep.space.searched:
            from tuner.search.optuna_sampler import OptunaSampler

            self._sampler = OptunaSampler(sweep, trials, width)
        self._starts = self._start_configurations()

    def ask(self) -> Params | None:
        """A configuration that has not been proposed before; None if the space is used up."""
        params = self._first_new(self._starts)
        if params is None and self._sampler:
            for _ in range(_SAMPLER_TRIES):
                proposal = self._sampler.ask()
                if self._first_new([proposal]) is not None:
                    return proposal
                self._sampler.withdraw()
        if params is None:
            params = self._first_new(self._fallback())
        if params is not None and self._sampler:
            self._sampler.adopt(params)
        return params

    def tell(self, trial: Trial) -> None:
        if self._sampler:
            self._sampler.tell(trial)

    def _first_new(self, candidates: Iterable[Params]) -> Params | None:
        for params in candidates:
            if (key := canonical(params)) not in self._seen:
                self._seen.add(key)
                return params
        return None

    def _start_configurations(self) -> Iterator[Params]:
        for index, fixed in enumerate(self._sweep.start_from):
            yield self._sweep.space.draw(self._rng(f"start {index}"), fixed)

    def _fallback(self) -> Iterator[Params]:
        """The methods `grid` and `random`, which also step in when a sampler repeats itself."""
        space = self._sweep.space
        listed = self._sweep.settings.method == "grid"
        if not listed:
            # Seeded by the trial's number, so a resumed sweep draws what it would have drawn.
            rng = self._rng(len(self._seen))
            for _ in range(_DRAWS_BEFORE_LISTING if space.countable else _DRAWS_BEFORE_GIVING_UP):
                yield space.draw(rng)
        if listed or space.countable:
            # `yield from` would close the grid along with this generator.
            for params in self._grid:  # noqa: UP028
                yield params

    def _rng(self, purpose: object) -> random.Random:
        return random.Random(f"{self._sweep.settings.seed}/{purpose}")
