"""Chooses whom to believe when a program reports its objective in more ways than one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tuner.usercode.passes import Passes, Row, flat

PRINTED = "printed"
_BEST_FIRST = ("tuner", "wandb", "tensorboard", "event files", PRINTED)
_DELIBERATE = ("tuner", "wandb")


class Sources:
    """The passes come from one source alone, or each would count twice.

    Scripts often print a rounded value just before they log it. So a source waits while a better
    one is in use: for one pass, or to the end if it is a print beside `tuner` or `wandb`.
    """

    def __init__(self, objectives: Sequence[str]) -> None:
        self._objectives = objectives
        self._heard: dict[str, Passes] = {}
        self._chosen: Passes | None = None

    def __contains__(self, source: str) -> bool:
        return source in self._heard

    @property
    def has_objective(self) -> bool:
        return any(one.count or one.has_objective(one.pending) for one in self._heard.values())

    def add(self, source: str, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Take what `source` logged. With no metrics, it says that the source is in use."""
        row = flat(metrics, self._objectives)
        passes = self._heard.setdefault(source, Passes(self._objectives))
        if self._chosen is not None and passes is not self._chosen:
            others = {name: row[name] for name in self._objectives[1:] if name in row}
            self._chosen.pending = {**others, **self._chosen.pending}
        elif row:
            passes.add(row, step)

    def settle(self) -> None:
        for passes in self._heard.values():
            passes.settle()

    def take(self) -> Row | None:
        """The next pass, if one is known."""
        if self._chosen is None:
            self._choose(ended=False)
        return self._chosen.ready.popleft() if self._chosen and self._chosen.ready else None

    def finish(self) -> None:
        self.settle()
        if self._chosen is None:
            self._choose(ended=True)
        if self._chosen is None:
            # The error about the missing objective will list these names.
            self._chosen = Passes(self._objectives)
            for passes in self._heard.values():
                self._chosen.pending.update(passes.pending)
        self._chosen.finish()

    def _choose(self, ended: bool) -> None:
        in_use = [source for source in _BEST_FIRST if source in self._heard]
        for source in in_use:
            passes = self._heard[source]
            if ended or source == in_use[0]:
                waits = 0.0
            else:
                waits = math.inf if source == PRINTED and in_use[0] in _DELIBERATE else 1
            if passes.count > waits:
                self._chosen = passes
            if passes.count or passes.has_objective(passes.pending):
                return
