"""Says when the search may start no further trial."""

import math
import time

from tuner.records import Trial
from tuner.search.ranking import reaches_target
from tuner.store import SweepState


class SearchLimits:
    """Watches the budget, the timeout and the target."""

    def __init__(self, state: SweepState) -> None:
        self._state = state
        self._earlier_seconds = state.clock
        self._began: float | None = None
        self._checked = state.extended_at
        self._target_reached = False
        self.space_used_up = False

    def start_clock(self) -> None:
        """The timeout counts from the first run of a session, and not while workers start."""
        self._began = self._began or time.monotonic()

    @property
    def clock(self) -> float:
        """The seconds of search since the budget was set, over all resumes."""
        return self._earlier_seconds + (time.monotonic() - self._began if self._began else 0)

    @property
    def seconds_left(self) -> float:
        return (self._state.sweep.settings.timeout or math.inf) - self.clock

    @property
    def trials_left(self) -> float:
        return max(0, (self._state.budget or math.inf) - len(self._state.by_number))

    @property
    def cut_short(self) -> str | None:
        """`target` or `timeout`, if one of them has been reached."""
        ended, objectives = self._state.ended, self._state.sweep.objectives
        for record in ended[self._checked :]:
            self._target_reached |= isinstance(record, Trial) and reaches_target(objectives, record)
        self._checked = len(ended)
        return "target" if self._target_reached else "timeout" if self.seconds_left <= 0 else None

    @property
    def reason(self) -> str | None:
        """Why the search is over: `budget`, `space`, `target` or `timeout`. None if it is not."""
        if not self.trials_left:
            return "budget"
        return "space" if self.space_used_up else self.cut_short
