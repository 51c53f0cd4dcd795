"""A server's sweeps, as the app and the routes show them."""

import dataclasses

from tuner import store
from tuner.result import Result
from tuner.service.origins import as_at_origin
from tuner.service.scheduler import Scheduler
from tuner.study.commands import Command, Receipt
from tuner.web.models import SweepStatus
from tuner.web.sweeps import Sweeps


class ServedSweeps(Sweeps):
    can_resume = True

    def __init__(self, scheduler: Scheduler) -> None:
        super().__init__(scheduler.home.path)
        self._scheduler = scheduler

    def names(self) -> list[str]:
        return [submission.name for submission in self._scheduler.everything()]

    def folder(self, name: str) -> store.Folder:
        return self._scheduler.home.folder(self._scheduler.find(name).name)

    def status(self, name: str) -> SweepStatus:
        # Before the log is read, so that a sweep which is shown at rest is shown whole.
        now = dataclasses.replace(self._scheduler.find(name))
        has_job = self._scheduler.has_job(name)
        changes = {"job": now.job, "origin": now.origin}
        if now.active:
            changes |= {"status": "running" if has_job else "queued", "error": None}
        elif now.error:
            changes |= {"status": "broken", "error": now.error}
        return super().status(name).model_copy(update=changes)

    def result(self, name: str, *, histories: bool = False) -> Result:
        state = super().result(name, histories=histories).stored
        return as_at_origin(state, self._scheduler.find(name).origin)

    def steer(self, name: str, command: Command) -> Receipt:
        return self._scheduler.steer(name, command)

    def stop(self, name: str) -> None:
        self._scheduler.stop(self._scheduler.find(name))
