"""Turns what users' code logs, whenever it likes, into one row for each pass."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from tuner.report_line import BARE_NUMBER
from tuner.usercode.unreadable import UnreadableValues, as_number
from tuner.usercode.wandb_history import COUNTED, OWN_STEP, SUMMARY

Row = dict[str, Any]

MAX_NAMES = 1000
"""The most metrics that one pass holds. The objectives and the steps always have room."""

_RESERVED = ("pass", "done", "diverged")


def flat(metrics: Mapping[Any, Any], objectives: Sequence[str]) -> Row:
    """Return `metrics` without the names that steer a learner, and with nested names joined.

    W&B joins them with dots and Ray Tune with slashes; an objective may be written either way.
    None is left out, unless it is an objective's value and so has to be quoted.
    """
    row: Row = {}
    _add_nested(row, metrics, (), objectives)
    if BARE_NUMBER in row and objectives:
        row[objectives[0]] = row.pop(BARE_NUMBER)
    for name in _RESERVED:
        row.pop(name, None)
    return row


def _add_nested(
    row: Row, values: Mapping[Any, Any], parents: tuple[str, ...], objectives: Sequence[str]
) -> None:
    for key, value in values.items():
        name = str(key)
        if type(value) is not float and isinstance(value, Mapping):
            _add_nested(row, value, (*parents, name), objectives)
            continue
        if parents:
            slashed = "/".join((*parents, name))
            name = slashed if slashed in objectives else ".".join((*parents, name))
        if value is not None or name in objectives:
            row[name] = value


class PassCollector:
    """A pass is one value of the first objective, with all that was logged since the last.

    Its row holds W&B's or TensorBoard's step for that value under `OWN_STEP`, and under `axis` the
    last value that was logged with that name. A row with the key "pass" adds to an earlier pass.
    """

    def __init__(self, objectives: Sequence[str], axis: str | None = None) -> None:
        self.ready: deque[Row] = deque()
        self.count = 0
        self.pending: Row = {}
        self.unreadable = UnreadableValues(objectives)
        self.may_warn = True
        self._objectives = objectives
        self._axis = axis
        self._position: float | None = None
        """The last value that the code logged under the name of the axis."""
        self._open_step: int | None = None
        self._position_is_fresh = False
        self._step_has_pass = self._amending = False
        self._from_wandb = False
        self._next_counted_step = 0
        self._summaries: Row = {}

    def add(self, row: Row, step: int | None = None) -> None:
        """Take one flat row. With a `step`, later rows of that step may still join its pass.

        W&B's rows carry their `OWN_STEP`, and a second value at one step replaces the first.
        TensorBoard keeps both, so there each is a pass.
        """
        row = self.unreadable.without(row)
        from_wandb = OWN_STEP in row
        own_step = self._count_step(row, committed=step is None) if from_wandb else step
        self._take_summaries(row)
        same_step = own_step is not None and own_step == self._open_step
        if not same_step or (self.has_objective(row) and not from_wandb):
            self.settle()
            self._step_has_pass = False
        if not same_step:
            self._position_is_fresh = False
        if self.has_objective(row):
            self._from_wandb, self._amending = from_wandb, self._step_has_pass
            row.update({} if own_step is None else {OWN_STEP: own_step})
        self._position_is_fresh |= self._note_position(row)
        kept = {*self._objectives, *filter(None, [self._axis])}
        for name, value in row.items():
            fits = len(self.pending) < MAX_NAMES - len(kept) - 1 or name in self.pending
            if fits or name in kept or name == OWN_STEP:
                self.pending[name] = value
        self._open_step = None if step is None else own_step
        if step is None:
            self.settle()

    def has_objective(self, row: Row) -> bool:
        return self._objectives[0] in row if self._objectives else bool(row)

    def settle(self) -> None:
        """Stop waiting for more rows of the same step."""
        if self.has_objective(self.pending):
            self.end_pass()

    def settle_if_step_is_known(self) -> None:
        """Settle, unless the code may yet log this pass's value of `axis`."""
        if self._position_is_fresh or not self._axis or self._own_step_is_the_axis():
            self.settle()

    def end_pass(self) -> None:
        row, self.pending = self.unreadable.without(self.pending), {}
        self._note_position(row)
        position = row.get(OWN_STEP) if self._own_step_is_the_axis() else self._position
        if self._axis and position is not None:
            row[self._axis] = position
        if self._amending:
            row["pass"] = self.count
        else:
            self.count += 1
        self._step_has_pass, self._amending = True, False
        self.ready.append(row)
        if self.may_warn:
            self.unreadable.warn()

    def flush(self) -> None:
        """Add to the last pass what was logged after it, and W&B's summary of each objective."""
        self.settle()
        late, self.pending, self._summaries = {**self.pending, **self._summaries}, {}, {}
        if self.count:
            late.pop(self._axis or "", None)
        if late:
            self.ready.append({**late, "pass": max(self.count, 1)})

    def finish(self) -> None:
        """Flush. Raises `Failed` if an objective was reported, but never as a number."""
        self.flush()
        self.unreadable.check()

    def _own_step_is_the_axis(self) -> bool:
        # TensorBoard's writers, and W&B when it copies from them, call the step global_step.
        names = ("step", OWN_STEP) if self._from_wandb else ("step", OWN_STEP, "global_step")
        return self._axis == OWN_STEP or (self._axis in names and self._position is None)

    def _note_position(self, row: Row) -> bool:
        if not self._axis:
            return False
        position = as_number(row.get(self._axis, row.get(self._axis.replace("/", "."))))
        self._position = self._position if position is None else position
        return position is not None

    def _count_step(self, row: Row, committed: bool) -> Any:
        """Remove and return the step. Each process counts alone, so their counts are joined."""
        step = row.pop(OWN_STEP)
        if row.pop(COUNTED, False):
            step = max(step, self._next_counted_step)
            self._next_counted_step = step + committed
        return step

    def _take_summaries(self, row: Row) -> None:
        given = {name: row.pop(name) for name in list(row) if name.startswith(SUMMARY)}
        for name in self._objectives:
            if name in row:
                self._summaries.pop(name, None)
            if SUMMARY + name in given:
                self._summaries.update(self.unreadable.without({name: given[SUMMARY + name]}))
