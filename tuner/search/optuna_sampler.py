"""Optuna's samplers behind ask and tell, each told of bad outcomes in the way it learns from."""

import contextlib
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna import distributions, samplers
from optuna.trial import FrozenTrial, TrialState

from tuner.config import Params, Space, Sweep
from tuner.config.document import canonical
from tuner.config.domains import Axis, Choices, Interval, Labels
from tuner.records import Trial
from tuner.search import window
from tuner.search.ranking import losses

_MOST_RANDOM_STARTS = 10


def distribution(axis: Axis) -> distributions.BaseDistribution:
    if isinstance(axis, Labels):
        return distributions.CategoricalDistribution(axis.labels)
    high = axis.nearest(axis.high)
    if axis.integer:
        return distributions.IntDistribution(
            int(axis.low), int(high), axis.log, int(axis.step or 1)
        )
    return distributions.FloatDistribution(axis.low, high, axis.log, axis.step)


def plain_distributions(space: Space) -> dict[str, distributions.BaseDistribution]:
    """A distribution for each parameter, for a space simple enough to need nothing else."""
    plain: dict[str, distributions.BaseDistribution] = {}
    for dimension in space.dimensions:
        domain = dimension.domain
        if isinstance(domain, Choices) and not dimension.when:
            plain[dimension.name] = distributions.CategoricalDistribution(domain.values)
        elif isinstance(domain, Interval) and not (dimension.when or domain.q or domain.or_zero):
            plain[dimension.name] = distribution(domain.range)
        else:
            raise ValueError(f"One Optuna distribution cannot describe {dimension.name}.")
    return plain


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Optuna logs each study, and warns of experimental features and of infinite values."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


class OptunaSampler:
    """The study lives in memory, minimises, and is rebuilt from the trials on every resume."""

    def __init__(self, sweep: Sweep, earlier: Sequence[Trial], width: int) -> None:
        self._sweep = sweep
        self._method = sweep.settings.method
        self._width = width
        self._asks = len(earlier)
        self._open: dict[str, tuple[Params, optuna.Trial]] = {}
        self._history: list[FrozenTrial] = []
        self._begin(len(earlier), [])
        for trial in earlier:
            self._bound()
            self.adopt(trial.params, replayed=True)
            if trial.state != "running":
                self.tell(trial)

    def ask(self) -> Params:
        self._asks += 1
        self._bound()
        with quiet():
            trial = self._study.ask()
            params = self._sweep.space.sample(lambda name, axis: _suggest(trial, name, axis))
        self._last = trial
        self._open.setdefault(canonical(params), (params, trial))
        return params

    def withdraw(self) -> None:
        """The last proposal will not run."""
        self._study.tell(self._last, state=TrialState.FAIL)
        self._size += 1

    def adopt(self, params: Params, *, replayed: bool = False) -> None:
        """A configuration that came from elsewhere is going to run."""
        point = self._sweep.space.locate(params)
        with quiet():
            self._study.enqueue_trial({name: value for name, (_, value) in point.items()})
            trial = self._study.ask({name: distribution(axis) for name, (axis, _) in point.items()})
            if replayed and trial.number and self._method in ("qmc", "cmaes", "nsga2"):
                # These count their draws and generations as they sample, from the second trial on.
                _ = trial.relative_params
        self._open[canonical(params)] = params, trial

    def tell(self, outcome: Trial) -> None:
        """A failure counts as divergence: both mark a place to stay away from."""
        _, trial = self._open.pop(canonical(outcome.params))
        values = self._losses(outcome)
        with quiet():
            if self._method != "tpe":
                # GP, CMA-ES and NSGA-II learn from complete trials only.
                self._study.tell(trial, values or [math.inf] * len(self._sweep.objectives))
                return
            trial.set_user_attr("place", len(self._history))
            if outcome.state == "complete":
                told = self._study.tell(trial, values)
            else:
                if values:
                    trial.report(values[0], math.ceil(outcome.passes))
                else:
                    trial.set_constraint("diverged", 1)
                told = self._study.tell(trial, state=TrialState.PRUNED)
        self._history.append(told)
        self._size += 1

    def _begin(self, earlier: int, finished: Sequence[FrozenTrial]) -> None:
        with quiet():
            self._study = optuna.create_study(
                sampler=_sampler(self._sweep, earlier, self._width),
                directions=["minimize"] * len(self._sweep.objectives),
            )
            self._study.add_trials(finished)
        self._size = len(finished)

    def _bound(self) -> None:
        if self._method == "tpe" and self._size > window.MOST_TRIALS:
            self._begin(self._asks, window.choose(self._study, self._history, self._asks))
            for params, _ in list(self._open.values()):
                self.adopt(params)

    def _losses(self, outcome: Trial) -> list[float]:
        """A GP fits the values themselves, so those that span decades go as logarithms."""
        objectives = self._sweep.objectives
        return [
            o.loss(math.log(max(o.loss(loss), 1e-300))) if o.log else loss
            for o, loss in zip(objectives, losses(objectives, outcome), strict=False)
        ]


def _suggest(trial: optuna.Trial, name: str, axis: Axis) -> Any:
    if isinstance(axis, Labels):
        return trial.suggest_categorical(name, axis.labels)
    high = axis.nearest(axis.high)
    if axis.integer:
        step = int(axis.step or 1)
        return trial.suggest_int(name, int(axis.low), int(high), step=step, log=axis.log)
    return trial.suggest_float(name, axis.low, high, step=axis.step, log=axis.log)


def _sampler(sweep: Sweep, earlier: int, width: int) -> samplers.BaseSampler:
    method, seed = sweep.settings.method, sweep.settings.seed
    # A resumed sweep must not draw the same numbers again.
    fresh = (seed + 1_000_003 * earlier) % 2**32
    trials = sweep.budget or 1000
    random_starts = min(_MOST_RANDOM_STARTS, max(4, trials // 3))
    if method == "tpe":
        conditional = any(
            d.when or getattr(d.domain, "or_zero", False) for d in sweep.space.searched
        )
        grouped: dict[str, Any] = {"multivariate": True, "group": True} if conditional else {}
        return samplers.TPESampler(seed=fresh, n_startup_trials=random_starts, **grouped)
    if method == "gp":
        return samplers.GPSampler(seed=fresh, n_startup_trials=random_starts)
    if method == "qmc":
        independent = samplers.RandomSampler(fresh)
        return samplers.QMCSampler(scramble=True, seed=seed, independent_sampler=independent)
    # A generation smaller than the number of trials in flight would waste the rest.
    if method == "cmaes":
        usual = 4 + int(3 * math.log(len(sweep.space.searched)))
        return samplers.CmaEsSampler(seed=fresh, popsize=max(usual, width))
    # Optuna's default crossover only swaps coordinates, so it never refines a step size.
    return samplers.NSGAIISampler(
        seed=fresh,
        population_size=max(4, width, min(50, trials // 10)),
        crossover=samplers.nsgaii.BLXAlphaCrossover(),
    )
