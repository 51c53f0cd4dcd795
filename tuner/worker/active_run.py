"""A run while a worker holds it."""

import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from trainables import Metrics
from tuner.metrics.alignment import align
from tuner.metrics.rows import as_row, finite
from tuner.metrics.tracker import MetricTracker, TrackingRules
from tuner.records import Row
from tuner.schedules import Change
from tuner.usercode.lifecycle import Question, Reply
from tuner.worker.messages import Asked, Passes, PassesLost, Report, RunOrder, Unaligned


class ActiveRun:
    """Another thread may set `until`, `request` and `save_requested`, as orders arrive."""

    def __init__(self, order: RunOrder, rules: TrackingRules, *, resumable: bool) -> None:
        self.order, self.id = order, order.id
        self.params = dict(order.params)
        self.until = order.until
        self.request: Literal["pause", "stop"] | None = None
        self.save_requested = False
        self.is_asking = False
        self.reply: Reply | None = None
        """The driver's reply to the run's question, until the learner has it."""
        self.checkpoint = order.checkpoint
        self.saved_rows = -1
        self.seconds = 0.0
        self.siblings = [self]
        """The runs of its trial, itself included. They share one `trial_timeout`."""
        self.folder: Path | None = None
        self.max_passes = math.inf
        self.tracker = MetricTracker(rules, math.inf)
        self._rules, self._resumable = rules, resumable
        self._unplaced: Sequence[Row] = ()
        """The rows of an earlier attempt, until it is known how many of them still hold."""
        self.changes: deque[Change] = deque()
        """The part of its schedule that lies ahead."""
        saved = order.history if order.checkpoint or resumable else ()
        self.move_to(saved[-1][rules.objectives[0].step or "pass"] if saved else 0)

    def move_to(self, step: float) -> None:
        """Take the parameters with which the run goes on from `step`."""
        self.changes = deque(self.order.schedule)
        while self.changes and self.changes[0].after <= step:
            self.params = dict(self.changes.popleft().params)

    @property
    def is_due_to_change(self) -> bool:
        return bool(self.changes) and self.tracker.step >= self.changes[0].after

    @property
    def may_step(self) -> bool:
        return self.tracker.step < self.until and not self.is_asking

    def begin(self, *, loaded: bool, resumes_after: int | None = None) -> None:
        """Start tracking, after the rows that a loaded checkpoint covers or else from the start.

        `resumes_after` is the pass that the code's own checkpoint belongs to, if that is known.
        """
        if resumes_after is not None:
            self._track([row for row in self.order.history if row["pass"] <= resumes_after])
            self.tracker.passes = resumes_after
            return
        self._track(self.order.history if loaded else ())
        self.saved_rows = len(self.order.history) if loaded else -1
        self._unplaced = () if loaded or self.order.checkpoint else self.order.history

    def record(self, metrics: Metrics | None, *, start: bool = False) -> list[Report]:
        """Take what one step of the learner gave. None means that it had nothing left to do."""
        if question := Question.in_row(metrics):
            self.is_asking = True
            return [Asked(self.id, question)]
        reports = self._place(metrics) if self._unplaced and not start else []
        self._unplaced = ()
        if metrics is None:
            self.tracker.done = True
            return reports
        first, row = self.tracker.add(metrics, start=start)
        return [*reports, Passes(self.id, first, [row], self.seconds)]

    def _place(self, metrics: Metrics | None) -> list[Report]:
        """Keep the earlier rows that the code, having resumed by itself, will not report again."""
        objective, earlier = self._rules.objectives[0], self._unplaced
        row = finite(as_row(metrics or {}))
        if metrics is None or ("pass" in metrics and objective.name not in row):
            self._track(earlier)  # It found all its work done.
            return [PassesLost(self.id, self.tracker.step, at_end=True)]
        found = align(earlier, row, objective, resumable=self._resumable)
        self._track(earlier[: found.kept])
        self.tracker.passes += found.skipped
        if found.skipped:
            return [PassesLost(self.id, self.tracker.step)]
        return [] if found.sure else [Unaligned(self.id, found.counts_again)]

    def _track(self, history: Sequence[Row]) -> None:
        self.tracker = MetricTracker(self._rules, self.max_passes, history)
