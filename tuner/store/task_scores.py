"""Puts the values of different tasks on one scale, and pools a configuration's scores on them."""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tuner.config import Objective
from tuner.config.methods import sampler_named
from tuner.config.settings import values_of
from tuner.records import Run, Trial

if TYPE_CHECKING:
    from tuner.store.state import SweepState

EARLY_TRIALS = 10
"""So many of a cell's first trials are drawn without regard to results."""
_FAR_OUT = 3  # Tukey's factor for a value that lies far beyond the quartiles.


@dataclass(frozen=True)
class Scale:
    """Turns a task's values into scores: 0 for a poor value, and 1 for the best one."""

    poor: float
    best: float
    log: bool

    @classmethod
    def fit(cls, objective: Objective, untuned: Sequence[float], seen: Sequence[float]) -> "Scale":
        """The poor end is the worst `untuned` value, unless that is far beyond the others."""
        log = objective.log and min(seen) > 0
        losses = [objective.loss(math.log(value) if log else value) for value in untuned or seen]
        best = min(objective.loss(math.log(value) if log else value) for value in seen)
        poor = max(losses)
        if len(losses) > 3:
            upper = statistics.quantiles(losses, method="inclusive")[2]
            poor = min(poor, upper + _FAR_OUT * (upper - best)) if upper > best else poor
        poor = poor if poor > best else best + (abs(best) or 1)
        ends = (objective.loss(end) for end in (poor, best))
        return cls(*(math.exp(min(end, 700)) if log else end for end in ends), log)  # type: ignore[call-arg,arg-type]

    def score(self, value: float) -> float:
        points = (value, self.poor, self.best)
        value, poor, best = (math.log(max(p, 1e-300)) if self.log else p for p in points)
        return (value - poor) / (best - poor) if best != poor else 1.0


Scales = Mapping[str | None, Scale]


def fit_scales(cells: Iterable["SweepState"]) -> dict[str | None, Scale]:
    """Return each task's scale: the one that the file gives, or else one from the search's runs."""
    untuned: dict[str | None, list[float]] = defaultdict(list)
    seen: dict[str | None, list[float]] = defaultdict(list)
    given: dict[str | None, Sequence[float]] = {}
    objective = Objective()
    for cell in cells:
        objective = (cell.sweep.whole or cell.sweep).objective
        given |= {task.name: task.scale for task in cell.sweep.tasks if task.scale}
        early = EARLY_TRIALS if sampler_named(cell.sweep.settings.method).learns else math.inf
        for trial in (trial for trial in cell.trials if trial.state != "running"):
            early -= trial.state == "complete"
            for run in trial.runs:
                if run.state == "complete" and run.values:
                    seen[run.task].append(run.values[0])
                    untuned[run.task] += run.values[:1] * (early >= 0)
    scales = {task: Scale.fit(objective, untuned[task], values) for task, values in seen.items()}
    return scales | {task: Scale(ends[0], ends[1], objective.log) for task, ends in given.items()}


def task_scores(runs: Iterable[Run], scales: Scales) -> list[float]:
    """Return the mean score on each task on which some of these runs have a value."""
    scores: dict[str | None, list[float]] = defaultdict(list)
    for run in runs:
        if run.values and run.task in scales:
            scores[run.task].append(scales[run.task].score(run.values[0]))
    return [statistics.fmean(own) for own in scores.values()]


def pooled(scores: Sequence[float], how: str | None) -> float:
    """Return the `mean`, the `iqm` or the `worst` of the scores."""
    if how == "worst":
        return min(scores)
    cut = len(scores) // 4 if how == "iqm" else 0
    return statistics.fmean(sorted(scores)[cut : len(scores) - cut])


def as_value(score: float, objective: Objective) -> float:
    """Return a pooled score as a trial's value, which is better in the objective's direction."""
    return score if objective.goal == "maximize" else 1 - score


def values_so_far(state: "SweepState", trial: Trial) -> list[float] | None:
    """Return the value that a trial has from its curve, which is that on the first task."""
    objective, scale = state.sweep.objective, state.scales.get(state.sweep.tuning_tasks[0])
    values = values_of([objective], trial.history)
    return [as_value(scale.score(values[0]), objective)] if values and scale else None


def rescore(state: "SweepState") -> None:
    """Fit the scales afresh, and give each trial that has ended its value on them."""
    state.scales, how = fit_scales(state.cells), state.sweep.settings.across_tasks
    for trial in state.by_number.values():
        if trial.state in ("complete", "pruned"):
            scores = task_scores(trial.runs, state.scales)
            trial.values = (
                [as_value(pooled(scores, how), state.sweep.objective)] if scores else None
            )
