"""How a running sweep tells others what happens. All calls come from the driver's one thread."""

from collections.abc import Sequence

from tuner.records import Row, Run, Trial
from tuner.store import SweepState


class Observer:
    """Is told of each thing after it is on disk. Every method must be quick."""

    def opened(self, state: SweepState) -> None:
        """The folder is open. `state` stays up to date, without the histories of ended trials."""

    def connected(self, dashboard: str | None, workers: int) -> None:
        """The engine is up."""

    def placed(self, text: str) -> None:
        """Trials get the devices that `text` names, for the reason that it gives."""

    def passes(self, record: Trial | Run, first: int, rows: Sequence[Row]) -> None:
        """`rows` replace the history of a trial, or of a run outside the search, from `first`."""

    def ended(self, record: Trial | Run) -> None:
        """A trial, or a run outside the search, has its outcome."""

    def steered(self, text: str) -> None:
        """A command has changed the budget, the space or the trials, as `text` says."""

    def note(self, message: str) -> None:
        """The user should read this now."""

    def closed(self, state: SweepState | None) -> None:
        """The session is over. `state` has all histories, and is None if the folder is gone."""
