"""Optuna's samplers, on a study in memory that follows the sweep's state."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna import samplers
from optuna.trial import FrozenTrial, TrialState

from tuner.config import Params, coverage
from tuner.config.domains import Axis, Labels
from tuner.config.settings import values_of
from tuner.records import Trial
from tuner.search.distributions import distribution, quiet
from tuner.search.ranking import excess, violations
from tuner.store import SweepState
from tuner.store.task_scores import values_so_far

_MAX_RANDOM_STARTS = 10
_TRIES = 2
_TRIES_IN_A_SEQUENCE = 200
_INFEASIBLE = 1e100


class OptunaSampler:
    """Serves `qmc`, `gp`, `cmaes` and `nsga2`. Its study always minimises."""

    def __init__(self, state: SweepState, width: int) -> None:
        self._state, self._sweep, self._width = state, state.sweep, width
        self._random_starts = min(_MAX_RANDOM_STARTS, max(4, (self._sweep.budget or 1000) // 3))
        self._running: dict[int, optuna.Trial] = {}
        self._told: set[int] = set()
        declared = (one for spec in self._sweep.specs for one in spec.parameters or ())
        self._defaults = {parameter.name: parameter.default for parameter in declared}
        self._worst_violation = 0.0
        self._ended = 0
        """How many entries of `state.ended` have been read."""
        with quiet():
            self._new_study([])
            self._catch_up(replaying=True)

    def propose(self, number: int) -> Iterator[Params]:
        # A Sobol sequence stays even if its forbidden points are skipped.
        skips = self._sweep.settings.method == "qmc" and self._sweep.space.has_rules
        for attempt in range(_TRIES_IN_A_SEQUENCE if skips else _TRIES):
            with quiet():
                self._catch_up()
                self._running[number] = trial = self._ask(number, attempt)
                params = self._sweep.space.sample(lambda name, axis: self._pick(number, name, axis))
            yield params
            # The proposal was a repeat or forbidden, and will not run.
            self._study.tell(trial, state=TrialState.FAIL)
            self._running.pop(number, None)

    def _ask(self, number: int, attempt: int) -> optuna.Trial:
        return self._study.ask()

    def _pick(self, number: int, name: str, axis: Axis) -> Any:
        trial = self._running[number]
        if isinstance(axis, Labels):
            return trial.suggest_categorical(name, axis.labels)
        high = axis.nearest(axis.high)
        if axis.integer:
            step = int(axis.step or 1)
            return trial.suggest_int(name, int(axis.low), int(high), step=step, log=axis.log)
        return trial.suggest_float(name, axis.low, high, step=axis.step, log=axis.log)

    def _catch_up(self, *, replaying: bool = False) -> None:
        """Tell the study of the trials that have ended, paused or started since the last call."""
        state = self._state
        for trial in state.ended[self._ended :]:
            # A trial that is retried leaves its failure behind in `ended`.
            if isinstance(trial, Trial) and state.by_number.get(trial.number) is trial:
                self._finish(trial, trial.values, replaying)
        self._ended = len(state.ended)
        for number, trial in state.unfinished.items():
            if trial.paused and number not in self._told:
                values = values_of(self._sweep.objectives, trial.history)
                if self._sweep.settings.across_tasks:
                    values = values_so_far(state, trial)
                self._finish(trial, values, replaying)
        for number in self._running.keys() - state.unfinished.keys():
            self._study.tell(self._running.pop(number), state=TrialState.FAIL)
        for number, trial in state.unfinished.items():
            is_new = number not in self._running and number not in self._told
            if is_new and (adopted := self._adopt(trial.params, replaying)):
                self._running[number] = adopted

    def _finish(self, trial: Trial, values: Sequence[float] | None, replaying: bool) -> None:
        """Tell an outcome. A GP fits the values themselves, so a `log` metric goes as its log."""
        losses = [
            objective.loss(math.log(max(value, 1e-300)) if objective.log else value)
            for objective, value in zip(self._sweep.objectives, values or (), strict=False)
        ]
        asked = self._running.pop(trial.number, None) or self._adopt(trial.params, replaying)
        if asked:
            self._tell_constraints(asked, trial)
            self._tell(asked, trial, losses)
        self._told.add(trial.number)

    def _tell_constraints(self, asked: optuna.Trial, trial: Trial) -> None:
        """A GP needs a finite number, so an unknown violation goes as the worst one so far."""
        for index, amount in enumerate(violations(self._sweep, trial)):
            if math.isfinite(amount):
                self._worst_violation = max(self._worst_violation, abs(amount))
            asked.set_constraint(str(index), min(amount, self._worst_violation or 1.0))

    def _tell(self, asked: optuna.Trial, trial: Trial, losses: list[float]) -> None:
        """These samplers learn only from complete trials, so a lost one gets an infinite loss."""
        if self._sweep.settings.method == "cmaes" and (over := excess(asked.constraints.values())):
            # It knows no constraints, and goes by ranks. So the infeasible come last, in order.
            losses = [_INFEASIBLE * (1 + over)]
        self._study.tell(asked, losses or [math.inf] * len(self._sweep.objectives))

    def _adopt(self, params: Params, replaying: bool) -> optuna.Trial | None:
        """Add a configuration that this study did not propose, as a running trial.

        One that lies outside the space is left out, as it would be taken for a point on the edge.
        """
        if (inside := coverage.within(self._sweep.space, params, self._defaults)) is None:
            return None
        point = self._sweep.space.locate(inside)
        self._study.enqueue_trial({name: value for name, (_, value) in point.items()})
        trial = self._study.ask({name: distribution(axis) for name, (axis, _) in point.items()})
        if replaying and trial.number and self._sweep.settings.method in ("qmc", "cmaes", "nsga2"):
            # These count their draws and generations as they sample, from the second trial on.
            _ = trial.relative_params
        return trial

    def _new_study(self, finished: Sequence[FrozenTrial]) -> None:
        directions = [optuna.study.StudyDirection.MINIMIZE] * len(self._sweep.objectives)
        # A resumed sweep must not draw the same numbers again.
        seed = (self._sweep.settings.seed + 1_000_003 * len(self._state.by_number)) % 2**32
        self._study = optuna.create_study(sampler=self._sampler(seed), directions=directions)
        self._study.add_trials(finished)
        self._running.clear()

    def _sampler(self, seed: int) -> samplers.BaseSampler:
        sweep = self._sweep
        if sweep.settings.method == "gp":
            return samplers.GPSampler(seed=seed, n_startup_trials=self._random_starts)
        if sweep.settings.method == "qmc":
            independent = samplers.RandomSampler(seed)
            return samplers.QMCSampler(
                scramble=True, seed=sweep.settings.seed, independent_sampler=independent
            )
        # A generation smaller than the number of trials in flight would waste the rest.
        if sweep.settings.method == "cmaes":
            usual = 4 + int(3 * math.log(len(sweep.space.searched)))
            return samplers.CmaEsSampler(seed=seed, popsize=max(usual, self._width))
        # Optuna's default crossover only swaps coordinates, so it never refines a step size.
        return samplers.NSGAIISampler(
            seed=seed,
            population_size=max(4, self._width, min(50, (sweep.budget or 1000) // 10)),
            crossover=samplers.nsgaii.BLXAlphaCrossover(),
        )
