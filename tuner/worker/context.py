"""What all the runs of one worker share."""

from dataclasses import dataclass, field

from tuner.worker.files import SharedFiles
from tuner.worker.messages import Datasets, Report, WorkerSetup
from tuner.worker.time_limit import TimeLimit


@dataclass
class WorkerContext:
    setup: WorkerSetup
    files: SharedFiles
    device: str
    time_limit: TimeLimit | None
    data: Datasets = field(default_factory=dict)
    kept_losses: list[float] = field(default_factory=list)
    """The best losses so far, as far as this worker knows. Worse weights are not worth writing."""
    reports: list[Report] = field(default_factory=list)
    """The reports that the current round has made."""
