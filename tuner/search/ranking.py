"""Orders trials by their values."""

from collections.abc import Iterable, Sequence

from tuner.config import Objective
from tuner.records import Record, Trial


def losses(objectives: Sequence[Objective], trial: Record) -> list[float]:
    """The trial's values, each signed so that lower is better."""
    return [o.loss(value) for o, value in zip(objectives, trial.values or (), strict=False)]


def ranked(objectives: Sequence[Objective], trials: Iterable[Trial]) -> list[Trial]:
    """The complete trials, best first by the first objective. A tie goes to the earlier."""
    complete = (trial for trial in trials if trial.state == "complete" and trial.values)
    return sorted(complete, key=lambda trial: (losses(objectives, trial), trial.number))


def pareto_front(objectives: Sequence[Objective], trials: Iterable[Trial]) -> list[Trial]:
    """The complete trials that no other beats on one objective while matching it on the rest."""
    front: list[tuple[list[float], Trial]] = []
    # In this order, only an earlier trial can dominate a later one.
    for trial in ranked(objectives, trials):
        own = losses(objectives, trial)
        if not any(
            other != own and all(a <= b for a, b in zip(other, own, strict=True))
            for other, _ in reversed(front)
        ):
            front.append((own, trial))
    return [trial for _, trial in front]


def reaches_target(objectives: Sequence[Objective], trial: Trial) -> bool:
    """Whether some objective has a target and the trial meets every target."""
    if trial.state != "complete" or not trial.values:
        return False
    met = [
        loss <= objective.loss(objective.target)
        for objective, loss in zip(objectives, losses(objectives, trial), strict=True)
        if objective.target is not None
    ]
    return bool(met) and all(met)
