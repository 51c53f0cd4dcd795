"""Gives each cell a scheduler of its own, so that a trial meets only the trials of its cell."""

from collections.abc import Sequence

from tuner.records import Trial
from tuner.search.schedulers import Decision, Scheduler, create_scheduler
from tuner.search.schedulers.task_race import TaskRaceScheduler
from tuner.store import SweepState


class CellSchedulers:
    def __init__(self, state: SweepState) -> None:
        self._state = state
        create = TaskRaceScheduler if state.sweep.settings.across_tasks else create_scheduler
        self._schedulers: list[Scheduler] = [create(cell) for cell in state.cells]

    def observe(self, trial: Trial) -> None:
        self._schedulers[self._state.cell_index(trial)].observe(trial)

    def decide(self, trial: Trial, since: float) -> Sequence[Decision]:
        return self._schedulers[self._state.cell_index(trial)].decide(trial, since)

    def revive(self) -> Trial | None:
        return next(filter(None, (scheduler.revive() for scheduler in self._schedulers)), None)
