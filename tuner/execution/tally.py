"""Follows one run's metrics, on each of its seeds, and says when and how it has ended."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from trainables import Metrics
from trainables.divergence import why_diverged
from trainables.errors import hint
from tuner.execution.jobs import Plan
from tuner.execution.rows import as_row, mean_row
from tuner.records import Row
from tuner.search.ranking import summarise

_NAMES_SHOWN = 30


@dataclass
class Tally:
    """Plain data throughout, because checkpoints hold it."""

    latest: list[Row]
    """Each seed's last row. A seed that has ended keeps its own while the others go on."""
    firsts: list[dict[str, float]]
    curves: dict[str, list[float]]
    """Each objective's mean over the seeds, at each pass after pass 0."""
    rows: int = 0
    passes: float = 0
    initial: float | None = None
    seconds: float = 0.0
    names: dict[str, None] = field(default_factory=dict)
    diverged: str | None = None

    @classmethod
    def new(cls, plan: Plan, seeds: int) -> "Tally":
        curves: dict[str, list[float]] = {objective.name: [] for objective in plan.objectives}
        return cls([{} for _ in range(seeds)], [{} for _ in range(seeds)], curves)

    def add(self, plan: Plan, reports: Mapping[int, Metrics], *, start: bool = False) -> Row:
        """Take one step's metrics from each seed that gave any. The row's index is `rows` - 1."""
        passes = 0 if start else max(m.get("pass", self.passes + 1) for m in reports.values())
        # A learner may add to its last pass, as a script does that ends by logging a test score.
        again = self.rows > 0 and passes == self.passes
        fresh: set[str] = set()
        for seed, metrics in reports.items():
            row = as_row(metrics)
            fresh.update(row)
            addition = again or metrics.get("pass", passes) < passes
            self.latest[seed] = {**self.latest[seed], **row} if addition else row
            if reason := self._judge(plan, seed, row, start) or metrics.get("diverged"):
                self.diverged = self.diverged or str(reason)
        mean = mean_row(self.latest)
        for name, curve in self.curves.items():
            if name in fresh and isinstance(value := mean[name], int | float):
                if not start:
                    curve.append(float(value))
                elif name == plan.objectives[0].name:
                    self.initial = value
        if len(self.names) < _NAMES_SHOWN:
            self.names.update(dict.fromkeys(mean))
        self.rows += not again
        self.passes = int(passes) if passes == int(passes) else float(passes)
        return {"pass": self.passes, **mean}

    def values(self, plan: Plan) -> list[float]:
        return [summarise(objective, self.curves[objective.name]) for objective in plan.objectives]

    def missing(self) -> str | None:
        """Why the run has no value, if it has none."""
        for name, curve in self.curves.items():
            if not curve:
                others = [other for other in self.names if other != name]
                return f"never reported {name}. {_instead(name, others[:_NAMES_SHOWN])}"
        return None

    def _judge(self, plan: Plan, seed: int, row: Row, start: bool) -> str | None:
        for objective in plan.objectives:
            value = row.get(objective.name)
            if not isinstance(value, int | float) or (start and not math.isfinite(value)):
                continue
            first = self.firsts[seed].setdefault(objective.name, value)
            factor = plan.divergence_factor
            if reason := why_diverged(objective.name, value, first, objective.goal, factor):
                return reason
        return None


def _instead(name: str, reported: Sequence[str]) -> str:
    if not reported:
        return "It reported no numbers at all."
    nearest = hint(name, reported)
    return f"It reported: {', '.join(reported)}. {nearest if nearest.endswith('?') else ''}".strip()
