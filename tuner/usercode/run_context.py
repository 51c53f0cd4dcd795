"""Tells the user's code which run it is being built for."""

import contextlib
import tempfile
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER_VARIABLE = "TUNER_TRIAL_DIR"


@dataclass(frozen=True)
class RunContext:
    """What a learner may know about its run, beside its parameters and its seed."""

    id: str
    folder: Path
    """The run's own folder. It exists, and the code may write anything there."""
    isolate: bool = False
    """Run a function in a new process, as after a crash, even if the sweep does not ask for it."""
    wandb: dict[str, Any] | None = None
    """The arguments of `wandb.init` that the sweep sets, if it keeps real W&B runs."""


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


def run_being_built(cleanup: contextlib.ExitStack) -> RunContext:
    """Return the current run. Outside a sweep, make one whose folder lasts as long as `cleanup`."""
    if run := _current.get():
        return run
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")))
    return RunContext(folder.name, folder.resolve())


def with_trial_dir(value: Any, folder: Path) -> Any:
    """Return the parameters `value` with `${trial_dir}` filled in, in text at any depth."""
    if isinstance(value, str):
        return value.replace("${trial_dir}", str(folder))
    if isinstance(value, dict):
        return {name: with_trial_dir(item, folder) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(with_trial_dir(item, folder) for item in value)
    return value
