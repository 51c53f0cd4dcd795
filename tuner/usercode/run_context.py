"""Tells the user's code which run it is being built for."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class RunContext:
    """What a learner may know about its run, beside its parameters and its seed."""

    id: str
    folder: Path
    """The run's own folder. It exists, and the code may write anything there."""
    isolate: bool = False
    """Run a function in a new process, as after a crash, even if the sweep does not ask for it."""


_current: ContextVar[RunContext | None] = ContextVar("run", default=None)


@contextlib.contextmanager
def building_for(run: RunContext) -> Iterator[None]:
    """Learners that are built inside this block belong to `run`."""
    token = _current.set(run)
    try:
        yield
    finally:
        _current.reset(token)


def current_run() -> RunContext | None:
    """Return the run that a learner is being built for, or None if no sweep is building it."""
    return _current.get()
