"""How a running sweep tells others what happens. All calls come from the driver's one thread."""

from collections.abc import Sequence

from tuner.records import Row, Trial
from tuner.store import Stored


class Observer:
    """Hears of each thing after it is on disk. Every method must be quick."""

    def opened(self, stored: Stored) -> None:
        """The folder is open. `stored` stays up to date, except for the trials' histories."""

    def connected(self, dashboard: str | None, workers: int) -> None:
        """Ray is up. Not called if there is nothing left to run."""

    def passes(self, run: Trial, first: int, rows: Sequence[Row]) -> None:
        """`rows` replace the run's history from index `first` on."""

    def ended(self, run: Trial) -> None:
        """A trial, or a run that confirms one, has its outcome."""

    def note(self, message: str) -> None:
        """Something that the user should read now."""

    def closed(self, stored: Stored) -> None:
        """The sweep has ended, in whatever way. `stored` is freshly read, with all histories."""
