"""What the driver sends to a worker, and what comes back."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.config import Objective, Sweep
from tuner.records import Row, Trial
from tuner.search.pruning import Rule
from tuner.usercode import Target


@dataclass(frozen=True)
class Plan:
    """What all the trials of a sweep have in common."""

    name: str
    targets: Sequence[Target]
    objectives: Sequence[Objective]
    passes: int | None
    seeds: int
    divergence_factor: float | None
    rule: Rule | None
    trial_timeout: float | None
    checkpoint_every: float | None
    keep_checkpoints: int

    @classmethod
    def of(cls, sweep: Sweep) -> "Plan":
        settings = sweep.settings
        return cls(
            sweep.name,
            sweep.targets,
            sweep.objectives,
            settings.passes,
            settings.seeds,
            settings.divergence.factor,
            Rule(settings.early_terminate, sweep.objective) if settings.early_terminate else None,
            settings.trial_timeout,
            settings.checkpoint_every,
            settings.keep_checkpoints,
        )


@dataclass(frozen=True)
class Job:
    """One run for a worker to do."""

    run: Trial
    checkpoint: bytes | None = None
    """Go on from this, which an earlier try saved."""
    trained: bytes | None = None
    """Do not train: score this final checkpoint on the test data."""
    test: bool = False
    kept_losses: Sequence[float] | None = None
    """Those of the checkpoints kept so far, which this run's must beat. None saves none."""


@dataclass(frozen=True)
class Passes:
    run: str
    first: int
    rows: list[Row]


@dataclass(frozen=True)
class Output:
    run: str
    text: str


@dataclass(frozen=True)
class Saved:
    run: str
    rows: int
    checkpoint: bytes


@dataclass(frozen=True)
class Ended:
    run: Trial
    rows: int
    checkpoint: bytes | None = None


Message = Passes | Output | Saved | Ended
