"""Chooses which source to use when a program reports its objective in more ways than one."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

from trainables import Failed
from tuner.report_line import RETURNED
from tuner.usercode.passes import PassCollector, Row, flat
from tuner.usercode.printed import BARS, DICTS, PRINTED, OutputReader

_DELIBERATE = ("tuner", "wandb")
_BEST_FIRST = (*_DELIBERATE, "tensorboard", "event files", "csv logger", PRINTED, DICTS, BARS)


class MetricSources:
    """The passes come from one source alone, or each would count twice.

    Scripts often print a rounded value just before they log it. So a source waits while a better
    one is in use: for one pass, or to the end if it is a print beside `tuner` or `wandb`. Progress
    bars always wait to the end. What a Hydra app returns replaces the value of the last pass.
    """

    def __init__(self, objectives: Sequence[str], axis: str | None = None) -> None:
        self._objectives = objectives
        self._axis = axis
        self._reader = OutputReader(objectives, axis, self.add, self._complain)
        self._by_source: dict[str, PassCollector] = {}
        self._chosen: PassCollector | None = None
        self._returned: list[Any] = []

    def __contains__(self, source: str) -> bool:
        return source in self._by_source

    @property
    def has_objective(self) -> bool:
        return any(one.count or one.has_objective(one.pending) for one in self._by_source.values())

    def add(self, source: str, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Take what `source` logged. With no metrics, it says that the source is in use."""
        if source == RETURNED:
            self._returned = metrics["values"]
            return
        row = flat(metrics, self._objectives)
        passes = self._passes_of(source)
        if source == PRINTED and self._chosen is self._by_source.get(DICTS, passes):
            # A script that prints its final score after a library's dicts means that score.
            passes = self._chosen
        if self._chosen is not None and passes is not self._chosen:
            others = {name: row[name] for name in self._objectives[1:] if name in row}
            others = self._chosen.unreadable.without(others)
            self._chosen.pending = {**others, **self._chosen.pending}
        elif row:
            passes.add(row, step)

    def add_output(self, line: str) -> None:
        """Take a line of standard output."""
        self._reader.read(line)

    def add_error_output(self, line: str) -> None:
        """Take a line of standard error, which is only quoted if the objective never comes."""
        self._reader.note_error_line(line)

    def settle(self) -> None:
        """Stop waiting for the rest of a step, because the program has been quiet for a while."""
        for passes in self._by_source.values():
            passes.settle_if_step_is_known()

    def take(self) -> Row | None:
        """The next pass, if one is known."""
        if self._chosen is None:
            self._choose(ended=False)
        if self._chosen is None or not self._chosen.ready:
            return None
        if self._chosen.count:
            self._chosen.unreadable.warn()
        return self._chosen.ready.popleft()

    def finish(self) -> None:
        self._reader.end_bar()
        for passes in self._by_source.values():
            passes.settle()
        if self._chosen is None:
            self._choose(ended=True)
        if self._chosen is None:
            # The error about the missing objective will list these names.
            self._chosen = PassCollector(self._objectives)
            for passes in self._in_use().values():
                self._chosen.pending.update(passes.pending)
                self._chosen.unreadable.read |= passes.unreadable.read
                for complaint in passes.unreadable.complaints.items():
                    self._chosen.unreadable.complain(*complaint)
        self._chosen.flush()
        if self._returned and self._can_use_returned():
            values = dict(zip(self._objectives, self._returned, strict=True))
            self._chosen.unreadable.read |= values.keys()
            self._chosen.ready.append({**values, "pass": max(self._chosen.count, 1)})

    def check(self) -> None:
        """After `finish`, raise `Failed` if an objective came only in forms that cannot be read."""
        assert self._chosen is not None
        if self._returned and not self._can_use_returned():
            wanted = f"a number for each of {', '.join(self._objectives)}"
            raise Failed(f"it returned {reprlib.repr(self._returned)}, and not {wanted}")
        unreadable = self._chosen.unreadable
        for name, complaint in self._reader.near_misses.items():
            if name not in unreadable.read:
                unreadable.complain(name, complaint)
        unreadable.check()

    def _can_use_returned(self) -> bool:
        numbers = [value for value in self._returned if isinstance(value, int | float)]
        return len(numbers) == len(self._returned) == len(self._objectives)

    def _passes_of(self, source: str) -> PassCollector:
        if source not in self._by_source:
            self._by_source[source] = PassCollector(self._objectives, self._axis)
            self._by_source[source].may_warn = False
        return self._by_source[source]

    def _complain(self, source: str, name: str, complaint: str) -> None:
        self._passes_of(source).unreadable.complain(name, complaint)

    def _in_use(self) -> dict[str, PassCollector]:
        return {
            source: self._by_source[source] for source in _BEST_FIRST if source in self._by_source
        }

    def _choose(self, ended: bool) -> None:
        in_use = self._in_use()
        best = next(iter(in_use), None)
        for source, passes in in_use.items():
            if ended or (source == best and source != BARS):
                waits = 0.0
            elif source == BARS or (source in (PRINTED, DICTS) and best in _DELIBERATE):
                waits = math.inf
            else:
                waits = 1
            if passes.count > waits:
                self._chosen = passes
            if passes.count or passes.has_objective(passes.pending):
                return
