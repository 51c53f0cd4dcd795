"""Turns what users' code logs, whenever it likes, into one row for each pass."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from tuner.report_line import BARE_NUMBER

Row = dict[str, Any]

MAX_NAMES = 1000
"""In one pass. The objectives always have room."""

_RESERVED = ("pass", "done", "diverged")


def flat(metrics: Mapping[Any, Any], objectives: Sequence[str]) -> Row:
    """`metrics` without the names that steer a learner, and with nested names joined.

    W&B joins them with dots and Ray Tune with slashes; an objective may be written either way.
    """
    row: Row = {}

    def add(values: Mapping[Any, Any], parents: tuple[str, ...]) -> None:
        for key, value in values.items():
            path = (*parents, str(key))
            if isinstance(value, Mapping):
                add(value, path)
            elif value is not None:
                row["/".join(path) if "/".join(path) in objectives else ".".join(path)] = value

    add(metrics, ())
    if BARE_NUMBER in row and objectives:
        row[objectives[0]] = row.pop(BARE_NUMBER)
    for name in _RESERVED:
        row.pop(name, None)
    return row


class Passes:
    """A pass is one value of the first objective, with all that was logged since the last."""

    def __init__(self, objectives: Sequence[str]) -> None:
        self.ready: deque[Row] = deque()
        self.count = 0
        self.pending: Row = {}
        self._objectives = objectives
        self._open_step: int | None = None

    def add(self, row: Row, step: int | None = None) -> None:
        """Take one flat row. With a `step`, later rows of that step may still join its pass."""
        if self.has_objective(row) or (step is not None and step != self._open_step):
            self.settle()
        room = MAX_NAMES - len(self._objectives)
        for name, value in row.items():
            if len(self.pending) < room or name in self.pending or name in self._objectives:
                self.pending[name] = value
        self._open_step = step
        if step is None:
            self.settle()

    def has_objective(self, row: Row) -> bool:
        if not self._objectives:
            return bool(row)
        return not isinstance(row.get(self._objectives[0], ""), str)

    def settle(self) -> None:
        """Stop waiting for more rows of the same step."""
        if self.has_objective(self.pending):
            self.end_pass()

    def end_pass(self) -> None:
        self.count += 1
        self.ready.append(self.pending)
        self.pending = {}

    def finish(self) -> None:
        """What was logged after the last pass belongs to that pass."""
        self.settle()
        if self.pending:
            self.ready.append({**self.pending, "pass": max(self.count, 1)})
            self.pending = {}
