"""Chooses the trials to repeat on further seeds, once a small space has no new configuration."""

import math
import statistics
from collections import Counter

from tuner.records import Trial
from tuner.search.ranking import ranked, scaled_loss
from tuner.search.repeats import SeedEvidence, may_repeat
from tuner.store import SweepState

_MAX_REPEATS = 10
_FEWEST_DEGREES_OF_FREEDOM = 3
_STANDARD_ERRORS = 3


def tie_breaker(state: SweepState) -> Trial | None:
    """Return the contender that has had the fewest seeds, or None if the winner is clear."""
    sweep, evidence = state.sweep, SeedEvidence.of(state)
    if sweep.settings.across_tasks or sweep.objectives[1:] or evidence.seed_is_idle:
        return None
    # Until seeds have been seen to differ, repeats that run side by side might all be wasted.
    if not evidence.differing and not all(trial.paused for trial in state.unfinished.values()):
        return None
    contenders = _contenders(state, evidence)
    repeats = Counter(trial.repeats for trial in state.by_number.values())
    allowed = (trial for trial in contenders if may_repeat(state, trial))
    trial = min(allowed, key=lambda one: repeats[one.number], default=None)
    return trial if trial and contenders[1:] and repeats[trial.number] < _MAX_REPEATS else None


def _contenders(state: SweepState, evidence: SeedEvidence) -> list[Trial]:
    """Return the trials whose means over their seeds are not clearly behind the best one."""
    objective = state.sweep.objective
    trials = ranked([objective], state.by_number.values())
    if evidence.degrees_of_freedom < _FEWEST_DEGREES_OF_FREEDOM:
        return trials[:_FEWEST_DEGREES_OF_FREEDOM]
    values = (evidence.values.get(trial.number) or trial.values or [] for trial in trials)
    losses = [[scaled_loss(objective, value) for value in own] for own in values]
    best, deviation = min(losses, key=statistics.fmean), evidence.deviation(log=objective.log) or 0
    return [
        trial
        for trial, own in zip(trials, losses, strict=True)
        if statistics.fmean(own) - statistics.fmean(best)
        < _STANDARD_ERRORS * deviation * math.sqrt(1 / len(own) + 1 / len(best))
    ]
