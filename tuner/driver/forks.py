"""Starts a new trial from another's state, once that state is on disk."""

from tuner.driver.pool import WorkerPool
from tuner.search.schedulers import Fork
from tuner.store import RunFiles
from tuner.study.base import BaseStudy
from tuner.worker.messages import Save


class PendingForks:
    def __init__(self, study: BaseStudy, pool: WorkerPool, files: RunFiles) -> None:
        self._study, self._pool, self._files = study, pool, files
        self._pending: list[tuple[Fork, set[str]]] = []
        """Each fork, with the runs of its parent that have yet to save."""

    def request(self, fork: Fork) -> None:
        unsaved = {run.id for run in fork.trial.runs if run.id in self._pool.holder}
        for run in unsaved:
            self._pool.tell_holder(Save(run))
        self._pending.append((fork, unsaved))
        self.on_saved("")

    def on_saved(self, run: str) -> None:
        """Note that `run` has saved, or has left its worker, and start the forks that can."""
        for entry in list(self._pending):
            fork, unsaved = entry
            unsaved.discard(run)
            if not unsaved:
                self._pending = [other for other in self._pending if other is not entry]
                if fork.trial.state == "running" and self._has_room(fork):
                    self._start(fork)

    def _has_room(self, fork: Fork) -> bool:
        return bool(self._study.limits.left_in(self._study.state.cell_index(fork.trial)))

    def _start(self, fork: Fork) -> None:
        """The new trial inherits the rows that the saved state covers. With none it starts anew."""
        study, parent = self._study, fork.trial
        resumable = study.sweep.cells[study.state.cell_index(parent)].settings.resumable
        inherited = [
            run.history[: None if resumable else self._files.saved_rows(run.id)]
            for run in parent.runs
        ]
        axis = study.sweep.objective.step or "pass"
        step = min(rows[-1][axis] if rows else 0 for rows in inherited)
        child = study.add_trial(fork.params, {"trial": parent.number, "step": step}, parent.task)
        for source, target, rows in zip(parent.runs, child.runs, inherited, strict=True):
            if rows:
                study.record(target, 0, rows, None)
                study.log.commit(sync=True)
                self._files.copy_state(source.id, target.id)
        study.queue.append(child)
