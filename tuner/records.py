"""What is known of one trial. Every layer speaks in these."""

from dataclasses import dataclass, field
from typing import Any, Literal

State = Literal["complete", "pruned", "diverged", "failed", "running"]
STATES: tuple[State, ...] = ("complete", "pruned", "diverged", "failed", "running")

Phase = Literal["search", "confirm", "final", "winner"]
"""Why a configuration runs: to search; to choose among the best on fresh seeds; to measure the
chosen one on further seeds; or to get its weights and test score on the search's seed."""

Row = dict[str, Any]
"""One pass: `pass`, and each metric as a number or as a histogram with `edges` and `counts`."""


@dataclass
class Trial:
    """A trial, or, outside the phase `search`, one more run of trial `number`'s configuration."""

    number: int
    params: dict[str, Any]
    seed: int
    phase: Phase = "search"
    state: State = "running"
    values: list[float] | None = None
    """One for each objective. A pruned trial has those that it had when it was stopped."""
    passes: float = 0
    reason: str | None = None
    initial: float | None = None
    """The first objective before training, if the learner gives it."""
    test: dict[str, float] | None = None
    seconds: float = 0.0
    host: str | None = None
    history: list[Row] = field(default_factory=list, repr=False)

    @property
    def id(self) -> str:
        return run_id(self.number, self.phase, self.seed)

    @property
    def value(self) -> float | list[float] | None:
        """The objective, or a list where there are several."""
        return self.values[0] if self.values and len(self.values) == 1 else self.values

    def record(self, *, history: bool = False) -> dict[str, Any]:
        """As `tuner trials --format json` gives it."""
        names = ("number", "state", "params", "value", "passes", "reason")
        record = {name: getattr(self, name) for name in names}
        return {**record, "history": list(map(scalars, self.history))} if history else record


def run_id(number: int, phase: Phase, seed: int) -> str:
    return str(number) if phase == "search" else f"{number}-{phase}-{seed}"


def scalars(row: Row) -> Row:
    """`row` without its histograms."""
    return {name: value for name, value in row.items() if not isinstance(value, dict)}
