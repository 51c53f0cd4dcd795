"""A served sweep, as seen from the machine that submitted it."""

import dataclasses

from tuner import store
from tuner.config import Sweep
from tuner.result import Result


def as_at_origin(stored: store.SweepState, origin: str | None) -> Result:
    """Return the result with paths that start at `origin`, so that an export runs there."""
    source = stored.sweep.source
    if origin and "folder" in source:
        moved = dataclasses.replace(stored, sweep=Sweep.restore({**source, "folder": origin}))
        moved.step_budget = stored.step_budget  # A copy starts from the file's, before any change.
        return Result(moved)
    return Result(stored)
