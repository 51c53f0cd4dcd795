"""Decides whether a run whose worker has died gets another try."""

import dataclasses
import time
from collections import Counter

from tuner.driver.pool import Worker
from tuner.metrics.tracker import Outcome
from tuner.records import Run
from tuner.worker.time_limit import GRACE_SECONDS, timeout_reason

MAX_LOSSES = 3
"""How often a run may lose its worker while it is alone there, without saving in between."""


class RetryPolicy:
    def __init__(self, trial_timeout: float | None, *, resumable: bool) -> None:
        self.suspects: set[str] = set()
        """The runs that go again by themselves, so that they take no other run with them."""
        self._trial_timeout, self._resumable = trial_timeout, resumable
        self._losses: Counter[str] = Counter()
        self._saved_rows: dict[str, int] = {}

    def isolates(self, run: Run) -> bool:
        """A last try from the start gets a process of its own, which shows how the run crashes."""
        return self._losses[run.id] == MAX_LOSSES - 1 and run.id not in self._saved_rows

    def explained(self, run: Run, outcome: Outcome) -> Outcome:
        """Add the earlier losses to the reason of a run that has crashed on its last try too."""
        first, *rest = (outcome.reason or "").split("\n")
        if not (self.isolates(run) and "was ended by signal" in first):
            return outcome
        lines = [f"{first} (its worker died {MAX_LOSSES} times)", *rest]
        return dataclasses.replace(outcome, reason="\n".join(lines))

    def on_lost(self, run: Run, worker: Worker, cause: str, saved_rows: int) -> str | None:
        """Return why the run fails for good, or None if it is to be tried again."""
        self.suspects.add(run.id)
        if not worker.alone:
            return None
        silent, limit = time.monotonic() - worker.reported_at, self._trial_timeout
        if limit and silent >= GRACE_SECONDS and run.seconds + silent >= limit:
            return timeout_reason(limit)
        saved_rows = len(run.history) if self._resumable else saved_rows
        if saved_rows > self._saved_rows.get(run.id, 0):
            self._saved_rows[run.id], self._losses[run.id] = saved_rows, 0
        self._losses[run.id] += 1
        if self._losses[run.id] >= MAX_LOSSES:
            return f"its worker died {MAX_LOSSES} times: {cause}"
        return None
