"""The base class of a cohort whose members are trained as one stacked model."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from trainables import seeding
from trainables.errors import Diverged, Failed
from trainables.learner import Cohort, Metrics, Params
from trainables.stacked.generators import Generators
from trainables.stacked.memory import keep_freed_memory
from trainables.stacked.parts import Group, Hyperparameters, Part, Positions, require_per_member
from trainables.stacked.stack import Model, Stack


class Divergence(Part):
    """Notes which members' numbers have stopped being finite, and leaves the others alone."""

    def __init__(self, count: int) -> None:
        self.reasons: list[str | None] = [None] * count

    @property
    def all_diverged(self) -> bool:
        return all(self.reasons)

    def check(self, what: str, *tensors: Tensor, positions: Positions = None) -> None:
        """Mark each member whose row of a tensor is not finite. On a GPU, this synchronises."""
        # Zero times a number is NaN unless it is finite, and `isfinite` takes four passes.
        rows = torch.cat([tensor.detach().reshape(len(tensor), -1) for tensor in tensors], 1)
        for row, total in enumerate(rows.mul_(0).sum(1).tolist()):
            at = row if positions is None else positions[row]
            if math.isnan(total) and not self.reasons[at]:
                self.reasons[at] = f"{what} became NaN or infinite"

    def require_finite(self, position: int) -> None:
        if reason := self.reasons[position]:
            raise Diverged(reason)

    def keep(self, positions: Sequence[int]) -> None:
        self.reasons = [self.reasons[position] for position in positions]


class StackedCohort(Group, Cohort):
    """A cohort that drops, saves and loads single members through its attributes that are parts.

    A subclass builds those parts in `__init__`, and trains them in `step`.
    """

    def __init__(self, members: Sequence[Params], data: Any, seed: int, device: str) -> None:
        Cohort.__init__(self, members, data, seed, device)
        self.params = Hyperparameters(members, device)
        self.divergence = Divergence(len(members))
        keep_freed_memory()

    def __setattr__(self, name: str, value: Any) -> None:
        """Refuse what no checkpoint would hold, since it would start again after each pause."""
        if isinstance(value, int | float) and hasattr(self, name) and getattr(self, name) != value:
            raise Failed(
                f"self.{name} changes during training, but no checkpoint would hold it. "
                "Keep it in a trainables.stacked.PerMember."
            )
        if isinstance(value, list | tuple | dict) and not isinstance(value, Part):
            items = value.values() if isinstance(value, dict) else value
            attributes = {id(part) for part in self._parts().values()}
            if any(isinstance(item, Part) and id(item) not in attributes for item in items):
                raise Failed(
                    f"self.{name} is a {type(value).__name__} of parts, which no checkpoint would "
                    "hold. Make each of them an attribute first."
                )
        super().__setattr__(name, value)

    def stack(self, build: Callable[[], Model]) -> Stack[Model]:
        """A copy for each member of the model that `build` makes under the cohort's seed."""
        with seeding.seeded(self.seed):
            return Stack(build(), len(self.members), self.device)

    def generators(self, stream: str) -> Generators:
        """A generator for each member, independent of those of other stream names."""
        return Generators.seeded(self.seed, stream, len(self.members))

    def report(self, *columns: Mapping[str, Any] | Sequence[Metrics]) -> list[Metrics]:
        """Each member's metrics, or the reason why it has diverged.

        An argument has a value for each member under each name, or else is a list of metrics.
        """
        rows: list[dict[str, Any]] = [{} for _ in self.members]
        for given in columns:
            named = given.items() if isinstance(given, Mapping) else [("the report", given)]
            for name, values in named:
                require_per_member(name, values, len(rows))
            for at, row in enumerate(rows):
                if isinstance(given, Mapping):
                    row |= {name: _plain(values[at]) for name, values in given.items()}
                else:
                    row |= given[at]
        reasons = self.divergence.reasons
        return [{"diverged": why} if why else row for row, why in zip(rows, reasons, strict=True)]

    def keep(self, positions: Sequence[int]) -> None:
        super().keep(positions)
        self.members = self.params.members


def _plain(value: Any) -> Any:
    """A number as Python's own, and several as a NumPy array."""
    if isinstance(value, Tensor):
        value = value.detach().cpu().numpy()
    return value.item() if getattr(value, "ndim", None) == 0 else value
