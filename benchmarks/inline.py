"""Runs a sweep's real driver and executors in this process, with workers that take turns.

With no timing involved, the trials depend on the sweep alone. The tests use this engine too.
"""

import contextlib
from collections import deque

from tuner import config, store
from tuner.driver.session import EngineOptions, run_session
from tuner.inputs.sweep_inputs import SweepInputs
from tuner.result import Result
from tuner.store import events
from tuner.worker.executor import Executor
from tuner.worker.files import files_for
from tuner.worker.messages import Ready


class Killed(BaseException):
    """Stops the driver dead, so that it records nothing more."""


class InlineEngine:
    """Each call of `receive` lets one worker do one round."""

    dashboard = demand = None

    def __init__(self, workers, specs, is_killed):
        self._cpus, self._specs, self._is_killed = workers, specs, is_killed
        self._executors, self._turns, self._reports = {}, deque(), []

    def nodes(self):
        return [{"CPU": self._cpus}]

    def start(self, setup, data):
        self._setup, self._data = setup, data

    def add_worker(self, worker, request):
        executor = Executor(self._setup, files_for(self._setup, None), specs=self._specs)
        executor.context.data = self._data
        self._executors[worker] = executor
        self._turns.append(worker)
        self._reports.append((worker, [Ready("inline")]))

    def remove_worker(self, worker):
        self._turns.remove(worker)
        self._executors.pop(worker).close()

    def send(self, orders):
        for worker, own in orders.items():
            self._executors[worker].handle(own)

    def receive(self, timeout):
        if self._is_killed():
            raise Killed
        reports, self._reports = self._reports, []
        # A driver that does not wait is busy proposing, and how long that takes must not matter.
        for _ in range(len(self._turns) if timeout and not reports else 0):
            worker = self._turns[0]
            self._turns.rotate(-1)
            if self._executors[worker].can_advance:
                return [(worker, self._executors[worker].advance())]
        return reports

    def close(self):
        for worker in list(self._executors):
            self.remove_worker(worker)


def sweep_inline(source, out, *, workers=1, observers=(), until=None, stop_when=None, **keys):
    """Start a sweep in `out`, or resume the one there.

    `until` and `stop_when` are asked about its state: the first kills it, and the second stops it
    as Ctrl-C does.
    """
    sweep = config.load(source, keys)
    inputs, folder = SweepInputs.prepare(sweep, print), store.Folder(out)
    new = None if folder.holds_sweep() else (sweep, {})
    with store.Writer(store.Folder.create("", out) if new else folder, new) as writer:
        limits = sweep.budget, sweep.step_budget
        if limits != (writer.state.budget, writer.state.step_budget) and not sweep.settings.pbt:
            writer.append(events.BudgetChanged(*limits))
        engine = InlineEngine(workers, sweep.specs, lambda: until and until(writer.state))
        with contextlib.suppress(Killed):
            run_session(
                writer,
                inputs,
                observers,
                EngineOptions("local"),
                lambda: contextlib.closing(engine),
                lambda: bool(stop_when and stop_when(writer.state)),
            )
    return Result(store.read(folder))
