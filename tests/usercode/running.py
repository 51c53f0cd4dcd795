"""Writes users' files and runs their learners directly, with no Ray."""

import contextlib
import signal
import textwrap
import time

import psutil

from tuner.usercode import Target, resolve
from tuner.usercode.run_context import RunContext, building_for


def write(folder, name, text):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def function(folder, text, name="fit", objectives=("loss",), **keys):
    write(folder, "train.py", text)
    return resolve(Target(folder, f"train.py:{name}", objectives=objectives, **keys))


def program(folder, text, command=None, objectives=("loss",), **keys):
    write(folder, "train.py", text)
    target = Target(folder, program="train.py", command=command, objectives=objectives, **keys)
    return resolve(target)


def started(spec, params=None, seed=0, data=None):
    return contextlib.closing(spec.build([params or {}], data, seed))


def started_in(run_folder, spec, params=None, seed=0, isolate=False):
    """Build a learner as a worker does, for the run whose id is its folder's name."""
    run_folder.mkdir(parents=True, exist_ok=True)
    with building_for(RunContext(run_folder.name, run_folder, isolate)):
        return started(spec, params, seed)


def rest(cohort):
    return list(iter(lambda: cohort.step()[0], None))


def rows(spec, params=None, seed=0, data=None):
    with started(spec, params, seed, data) as cohort:
        return rest(cohort)


def in_turns(spec, seeds, passes):
    """The rows of one learner for each seed, stepped as a sweep with `seeds` steps them."""
    with contextlib.ExitStack() as stack:
        cohorts = [stack.enter_context(started(spec, seed=seed)) for seed in seeds]
        steps = [[cohort.step()[0] for cohort in cohorts] for _ in range(passes)]
    return [list(column) for column in zip(*steps, strict=True)]


class TimedOut(BaseException):
    pass


@contextlib.contextmanager
def alarm(seconds):
    def ring(*_):
        raise TimedOut

    handler = signal.signal(signal.SIGALRM, ring)
    outer = signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *outer)


def ends(pid):
    """Whether the process is gone, or goes soon."""
    for _ in range(400):
        try:
            if psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE:
                return True
        except psutil.NoSuchProcess:
            return True
        time.sleep(0.05)
    return False
