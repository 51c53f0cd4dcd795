"""What the driver needs of an engine: processes that run `WorkerLoop`, and messages both ways."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from tuner.config.settings import Resources
from tuner.worker.messages import Order, Report, WorkerSetup

NodeResources = Mapping[str, float]
"""What one machine offers, under the names `CPU` and `GPU`."""

EXIT_SECONDS = 5
"""How long a worker has to end its runs' processes, once it is told to shut down."""


class Engine(Protocol):
    """Workers are named by numbers that the driver chooses, and that are never used again."""

    dashboard: str | None

    def nodes(self) -> Sequence[NodeResources]:
        """Return the machines that are alive now."""

    def start(self, setup: WorkerSetup, data: Any, resources: Resources) -> None:
        """Say what every worker gets. This is called once, before the first is added."""

    def add_worker(self, worker: int) -> None:
        """Start a worker, without waiting for it. It reports `Ready`, or else `Lost`."""

    def remove_worker(self, worker: int) -> None:
        """Shut an idle worker down. Nothing more is reported of it."""

    def send(self, orders: Mapping[int, Sequence[Order]]) -> None:
        """Give each of these workers its orders."""

    def receive(self, timeout: float) -> Sequence[tuple[int, Sequence[Report]]]:
        """Return the reports that have come, by worker. Wait up to `timeout` for the first."""
