"""Proposes configurations by the sweep's method, and never the same one twice."""

import itertools
import math
import pkgutil
import random
from collections.abc import Iterator

from tuner.config import Params
from tuner.config.document import canonical
from tuner.config.methods import SAMPLERS
from tuner.search.samplers import Sampler
from tuner.search.samplers.plain import RandomSampler
from tuner.store import SweepState
from tuner.store.task_scores import Scales

_GROWTH = 1.25


class CellProposers:
    """Makes each cell's proposer when it is first needed."""

    def __init__(self, state: SweepState, width: int) -> None:
        self._state, self._width = state, math.ceil(width / len(state.cells))
        self._made: dict[int, tuple[Proposer, int, Scales]] = {}

    def of(self, index: int) -> "Proposer":
        """When the tasks' scales have moved, a sampler that learns is now and then made anew."""
        cell, (proposer, count, scales) = (
            self._state.cells[index],
            self._made.get(index, (None, 0, {})),
        )
        outdated = len(cell.by_number) > count * _GROWTH and scales != cell.scales
        if proposer is None or (outdated and SAMPLERS[cell.sweep.settings.method].learns):
            proposer = Proposer(cell, self._width)
            self._made[index] = proposer, len(cell.by_number), cell.scales
        return proposer

    def exclude(self, index: int, params: Params) -> None:
        """A proposer that is made later finds the trial in the state."""
        if index in self._made:
            self._made[index][0].exclude(params)


class Proposer:
    """Takes `start_from` first, then the sampler, and random draws when that repeats itself."""

    def __init__(self, state: SweepState, width: int = 1) -> None:
        self._sweep = sweep = state.sweep
        self._seen = {canonical(trial.params) for trial in state.by_number.values()}
        self._starts = self._start_configurations()
        method = SAMPLERS[sweep.settings.method if sweep.space.searched else "grid"]
        self._samplers: list[Sampler] = [pkgutil.resolve_name(method.sampler)(state, width)]
        if method not in (SAMPLERS["grid"], SAMPLERS["random"]):
            self._samplers.append(RandomSampler(state, width))

    def propose(self, number: int) -> Params | None:
        """Return a configuration for the trial `number`, or None if the space is used up."""
        sampled = itertools.chain.from_iterable(one.propose(number) for one in self._samplers)
        for params in itertools.chain(self._starts, sampled):
            if (key := canonical(params)) not in self._seen:
                self._seen.add(key)
                return params
        return None

    def exclude(self, params: Params) -> None:
        """Never propose this configuration, which runs for another reason."""
        self._seen.add(canonical(params))

    def _start_configurations(self) -> Iterator[Params]:
        for index, fixed in enumerate(self._sweep.start_from):
            rng = random.Random(f"{self._sweep.settings.seed}/start {index}")
            yield self._sweep.space.draw(rng, fixed)
