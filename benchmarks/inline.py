"""Runs a sweep's real dispatcher and runner in this process, with workers that take turns.

Without Ray's timing, the trials depend on the sweep alone. The search's tests use this too.
"""

from collections import deque

from tuner import config, store
from tuner.execution.dispatcher import Dispatcher
from tuner.execution.group import Bench
from tuner.execution.jobs import Plan
from tuner.execution.materials import Materials
from tuner.execution.placement import Capacity, place
from tuner.execution.runner import Runner
from tuner.result import Result
from tuner.search.pruning import Board


def sweep_inline(source, out, *, workers=1, observers=(), until=lambda stored: False, **keys):
    """Start a sweep in `out`, or resume the one there. `until` stops it dead, like a kill."""
    sweep = config.load(source, keys)
    materials = Materials.prepare(sweep, print)
    folder = store.Folder(out)
    new = None if folder.holds_sweep() else (sweep, {})
    with store.Writer(store.Folder.create("", out) if new else folder, new) as writer:
        if sweep.budget != writer.stored.budget:
            writer.budget(sweep.budget)
        capacity = Capacity([{"CPU": workers}])
        _, sizer = place(
            sweep, materials.specs, materials.data, sweep.budget, None, capacity, print
        )
        tested = any(spec.tested for spec in materials.specs)
        dispatcher = Dispatcher(writer, sizer, observers, tested=tested)
        plan = Plan.of(sweep)
        board = plan.rule and Board(plan.rule)
        if board:
            board.replay(writer.stored.trials)
        runner = Runner(Bench(plan, materials.data, judge=board and board.judge))
        flights = deque()
        while not until(writer.stored):
            while len(flights) < workers and (jobs := dispatcher.next_cohort()):
                flights.append((jobs, runner.run(jobs)))
            if not flights:
                writer.finish("finished", dispatcher.reason)
                writer.commit()
                break
            jobs, steps = flights.popleft()
            if (messages := next(steps, None)) is None:
                dispatcher.returned(jobs)
            else:
                dispatcher.receive(messages)
                flights.append((jobs, steps))
        for _, steps in flights:
            steps.close()
    return Result(store.read(folder))
