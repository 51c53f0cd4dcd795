"""Which cohort each Tune trial carries, and when a worker is free for the next."""

import time
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from tuner.execution.dispatcher import Dispatcher
from tuner.execution.worker import Batch, Order

_RECOUNT_SECONDS = 2
_SAMPLER_PATIENCE = 0.05
_CONFIRMATION_PATIENCE = 10


@dataclass
class _Flight:
    order: Order
    since: float | None = None


class Traffic:
    """Tune ends a worker that has no trial to go on to, and a new one takes seconds to start.

    So a Tune trial whose cohort is over stays parked until the next cohort is ready.
    """

    def __init__(
        self, dispatcher: Dispatcher, must_stop: Callable[[], bool], share: Callable[[], int]
    ) -> None:
        self.dispatcher, self.must_stop, self.share = dispatcher, must_stop, share
        self.error: Exception | None = None
        self.sampling = futures.ThreadPoolExecutor(1, "sampler")
        self._proposing: futures.Future[None] | None = None
        self._ready = dispatcher.next_cohort()
        self.finished = not self._ready
        self._flights: dict[str, _Flight] = {}
        self._parked: dict[str, float] = {}
        self._counted_at = time.monotonic()

    def take_off(self, trial_id: str) -> Order | None:
        if self._room() <= 0 or not self._prepare() or not self._ready:
            return None
        self._flights[trial_id] = flight = _Flight(Order(self._ready))
        self._ready = []
        return flight.order

    def hear(self, trial_id: str, batch: Batch) -> bool:
        """Returns whether the Tune trial should end."""
        if flight := self._flights.get(trial_id):
            flight.since = flight.since or time.monotonic()
            messages, batch.messages = batch.messages, []  # Tune keeps each trial's last result
            self._guarded(self.dispatcher.receive, messages)
            if not batch.over:
                return False
            self.land(trial_id)
            self._parked[trial_id] = time.monotonic()
        if self._room() >= 0:
            if not self._guarded(self._prepare):
                return False
            waited = time.monotonic() - self._parked[trial_id]
            confirms = self.dispatcher.sweep.settings.confirm and not self.finished
            if not self._ready and confirms and waited < _CONFIRMATION_PATIENCE:
                return False
        del self._parked[trial_id]
        return True

    def land(self, trial_id: str, error: str = "") -> None:
        self._parked.pop(trial_id, None)
        if flight := self._flights.pop(trial_id, None):
            jobs, flight.order.jobs = flight.order.jobs, ()
            seconds = time.monotonic() - flight.since if flight.since else 0.0
            self._guarded(self.dispatcher.returned, jobs, error, seconds)

    def _room(self) -> int:
        """How many more workers the sweep may have."""
        if time.monotonic() - self._counted_at > _RECOUNT_SECONDS:
            self.dispatcher.sizer.workers = self.share()
            self._counted_at = time.monotonic()
        return self.dispatcher.sizer.workers - len(self._flights) - len(self._parked)

    def _prepare(self) -> bool:
        """Make the next cohort ready, if there is one. False while the sampler is at it.

        A worker goes on only once its result is taken, so the sampler has a thread of its own.
        """
        if self._ready:
            return True
        self._proposing = proposing = self._proposing or self.sampling.submit(
            self.dispatcher.propose
        )
        if not futures.wait([proposing], _SAMPLER_PATIENCE if self._flights else None).done:
            return False
        self._proposing = None
        proposing.result()
        self._ready = self.dispatcher.next_cohort()
        self.finished = not self.dispatcher.in_flight
        return True

    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        """Tune would blame the trial for an error here, and go on."""
        try:
            return None if self.error else call(*arguments)
        except Exception as error:
            self.error = error
