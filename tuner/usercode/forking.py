"""Tells, without running it, whether code can go on from another run's state."""

import contextlib
import inspect
import sys
from typing import Any

from trainables import Cohort, Learner
from tuner.usercode.tune_classes import is_trainable

RESUME_ADVICE = "Have it save to its run's folder and go on from there, and add `resumable: true`."


def why_no_state(code: Any) -> str | None:
    """Return why this function or class cannot hand its state over, if it cannot."""
    name = getattr(code, "__name__", "the function")
    if not isinstance(code, type):
        return f"{name} keeps its state to itself. {RESUME_ADVICE} Or make it a Learner."
    bases: tuple[type, ...] = (Learner, Cohort)
    methods = "state", "load"
    if is_trainable(code):
        bases = (sys.modules["ray.tune"].Trainable,)
        methods = "save_checkpoint", "load_checkpoint"
    lacking = [m for m in methods if any(getattr(code, m, None) is getattr(b, m) for b in bases)]
    return f"{name} does not define {'() or '.join(lacking)}()." if lacking else None


def reads_tune_checkpoint(code: Any) -> bool:
    """Say whether this is a function whose module asks Ray Tune for a checkpoint."""
    with contextlib.suppress(OSError, TypeError):
        function = getattr(code, "func", code)
        if inspect.isfunction(function):
            return "get_checkpoint(" in inspect.getsource(inspect.getmodule(function) or function)
    return False
