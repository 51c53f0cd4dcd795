"""A served sweep, as seen from the machine that submitted it."""

import dataclasses

from tuner import store
from tuner.config import Sweep
from tuner.result import Result


def as_at_origin(stored: store.SweepState, origin: str | None) -> Result:
    """So that an export names the code and data of whoever submitted them."""
    source = stored.sweep.source
    if origin and "folder" in source:
        stored = dataclasses.replace(stored, sweep=Sweep.restore({**source, "folder": origin}))
    return Result(stored)
