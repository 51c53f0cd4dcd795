"""`tuner.report`: how a running program or function hands over one pass's metrics.

Programs load this file under their own interpreter, so it needs only the standard library.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence

CHANNEL_VARIABLE = "TUNER_REPORTS"
"""Names the pipe that a trial reads. Unlike standard output, the program cannot redirect it."""

RANK_VARIABLES = ("RANK", "LOCAL_RANK")
"""Launchers set these in the processes that they start. Lightning's sets only the second."""

BARE_NUMBER = "_metric"
"""Stands for the sweep's objective, when a number comes without a name."""

RETURNED = "returned"
"""The source of a program's last word on its score."""

receiver: Callable[[Mapping[str, object]], None] | None = None
"""Takes the reports while a trial runs a function in this very process."""

_OPEN_FLAGS = os.O_WRONLY | os.O_NONBLOCK | os.O_CREAT | os.O_APPEND
"""A program's channel is a pipe. That of a function's children is a file, made on first use."""


def report(metrics: Mapping[str, object] | float | None = None, /, **more: object) -> None:
    """Report one pass: `report(loss=0.3)` or `report({"val/acc": 0.9})`.

    Tensors and NumPy scalars are fine. Outside a sweep it does nothing.
    """
    if metrics is not None and not isinstance(metrics, Mapping):
        metrics = {BARE_NUMBER: metrics}
    row = {**(metrics or {}), **more}
    if receiver is not None:
        receiver(row)
    else:
        send("tuner", metrics=row)


def send_returned(result: object) -> None:
    """Hand over what a program's main function returned: its score, or one for each objective."""
    if result is not None:
        several = isinstance(result, Sequence) and not isinstance(result, str)
        send(RETURNED, metrics={"values": list(result) if several else [result]})  # type: ignore[call-overload]


def send(source: str, **fields: object) -> None:
    """Write one line of JSON to the trial that started this program, if one did."""
    path = os.environ.get(CHANNEL_VARIABLE)
    if not path or rank():
        return
    line = json.dumps({"source": source, **fields}, default=_plain, skipkeys=True)
    try:
        # Without O_NONBLOCK, a process that outlives its trial would wait here for ever.
        with os.fdopen(os.open(path, _OPEN_FLAGS, 0o600), "wb") as channel:
            os.set_blocking(channel.fileno(), True)
            channel.write(f"{line}\n".encode())
    except OSError:
        pass  # The trial is over.


def rank() -> int:
    """Return this process's rank in a distributed run, or 0. Only rank 0's reports count."""
    distributed = sys.modules.get("torch.distributed")
    if getattr(distributed, "is_initialized", bool)():
        return int(distributed.get_rank())  # type: ignore[union-attr]
    names = (os.environ.get(name, "") for name in RANK_VARIABLES)
    return next((int(name) for name in names if name.isdecimal()), 0)


def _plain(value: object) -> object:
    """What JSON gets for a type that it lacks: the one number in it, or else the type's name."""
    if isinstance(value, Mapping):
        return dict(value)
    try:
        return float(value.item() if hasattr(value, "item") else value)  # type: ignore[arg-type]
    except Exception:
        return f"<{type(value).__name__}>"
