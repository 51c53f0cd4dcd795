"""A served sweep's status, result and report."""

import contextlib
import dataclasses
import threading
from functools import lru_cache

from tuner import store
from tuner.errors import InputError, TunerError
from tuner.result import Result
from tuner.service.models import SweepStatus, status_of, summarised_status
from tuner.service.origins import as_at_origin
from tuner.service.scheduler import Scheduler
from tuner.service.submissions import Submission


class Views:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._readers: dict[str, store.LogReader] = {}
        self._statuses: dict[str, tuple[object, SweepStatus]] = {}
        self._reading = threading.Lock()
        self._rendering = threading.Lock()
        self._page = lru_cache(maxsize=4)(self._render)

    def status(self, submission: Submission) -> SweepStatus:
        # Before the log is read, so that a sweep which is shown at rest is shown whole.
        now = dataclasses.replace(submission)
        has_job = self._scheduler.has_job(now.name)
        try:
            status = self._recorded(now.name)
        except InputError as error:
            status = SweepStatus(name=now.name, status="broken", error=str(error))
        changes = {"job": now.job, "origin": now.origin}
        if now.active:
            changes |= {"status": "running" if has_job else "queued", "error": None}
        elif now.error:
            changes |= {"status": "broken", "error": now.error}
        return status.model_copy(update=changes)

    def result(self, submission: Submission, *, histories: bool = False) -> Result:
        folder = self._scheduler.home.folder(submission.name)
        if not folder.holds_sweep():
            raise TunerError(submission.error or f"{submission.name} has not started yet.")
        return as_at_origin(store.read(folder, histories=histories), submission.origin)

    def report(self, submission: Submission) -> str:
        with self._rendering:  # a large one takes seconds, and much memory
            return self._page(submission.name, self._version(submission.name))

    def _render(self, name: str, version: object) -> str:
        from tuner.reporting.page import render

        return render(self.result(self._scheduler.find(name), histories=True))

    def _version(self, name: str) -> tuple[int, int, bool] | None:
        folder = self._scheduler.home.folder(name)
        with contextlib.suppress(FileNotFoundError):
            log = folder.log.stat()
            return log.st_size, log.st_mtime_ns, store.is_held(folder)
        return None

    def _recorded(self, name: str) -> SweepStatus:
        """Reads only what a running sweep has added."""
        if (version := self._version(name)) is None:
            return SweepStatus(name=name, status="interrupted")
        with self._reading:
            if name not in self._statuses or self._statuses[name][0] != version:
                self._statuses[name] = version, self._read_status(name)
            return self._statuses[name][1]

    def _read_status(self, name: str) -> SweepStatus:
        folder, reader = self._scheduler.home.folder(name), self._readers.pop(name, None)
        if summarised := summarised_status(folder):
            return summarised
        reader = reader or store.LogReader(folder, False)
        reader.update()
        if reader.state.running:
            self._readers[name] = reader
        return status_of(Result(reader.state))
