"""Whatever holds something for each member of a cohort, and so must follow when members leave."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence, Sized
from typing import Any, TypeVar

import torch
from torch import Tensor

from trainables.errors import Failed
from trainables.forks import size_mismatch
from trainables.learner import Params, State

Item = TypeVar("Item")

Positions = Sequence[int] | None
"""Some members of a cohort, in ascending order. None means all of them."""


def index_of(positions: Positions) -> slice | list[int]:
    """An index of the member axis. Neighbours give a slice, which copies nothing."""
    if positions is None:
        return slice(None)
    first, last = int(positions[0]), int(positions[-1])
    return slice(first, last + 1) if last - first + 1 == len(positions) else [*map(int, positions)]


def require_per_member(what: str, values: Item, count: int) -> Item:
    """Return `values` if there are `count`. Otherwise a member could silently get another's."""
    shape = getattr(values, "shape", None)
    found = len(values) if isinstance(values, Sized) and shape != () else None
    if found != count:
        raise Failed(
            f"{what} needs a value for each of the {count} members, and has {found or 'one'}. "
            "Never average over the members. They leave as they end, so read self.params in each "
            "step, and keep their other values in a trainables.stacked.Tensors or PerMember."
        )
    return values


def padded_length(rows: int) -> int:
    """The length to pad members' rows to, if they have different numbers of them.

    Padding in whole vectors of a processor leaves a member's sums rounded as they are alone.
    """
    return rows + -rows % 16


def saved_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


def load_into(target: Tensor, saved: Sequence[Tensor], name: str) -> None:
    """Copy one saved tensor into each member's row of `target`."""
    if any(tensor.shape != target.shape[1:] for tensor in saved):
        raise size_mismatch(name)
    target.copy_(torch.stack(list(saved)))


class Part(ABC):
    """Something of which each member has its own. By default it is not saved."""

    @abstractmethod
    def keep(self, positions: Sequence[int]) -> None:
        """Go on with these members only, which are then numbered from 0."""

    def state(self, position: int) -> Any:
        """A copy of what one member has here."""
        return None

    def load(self, states: Sequence[Any]) -> None:  # noqa: B027
        """Take one state for each member."""


class Group(Part):
    """Keeps, saves and loads each of its attributes that is a `Part`, under that name.

    Those whose names begin with an underscore are kept, but not saved.
    """

    def keep(self, positions: Sequence[int]) -> None:
        for part in self._parts().values():
            part.keep(positions)

    def state(self, position: int) -> dict[str, Any]:
        return {name: part.state(position) for name, part in self._saved_parts().items()}

    def load(self, states: Sequence[State]) -> None:
        for name, part in self._saved_parts().items():
            part.load([state[name] for state in states])

    def _parts(self) -> dict[str, Part]:
        return {name: part for name, part in vars(self).items() if isinstance(part, Part)}

    def _saved_parts(self) -> dict[str, Part]:
        return {
            name: part
            for name, part in self._parts().items()
            if not name.startswith("_") and type(part).state is not Part.state
        }


class PerMember(list[Item], Part):
    """A list with one plain value for each member, which is saved as it is."""

    def keep(self, positions: Sequence[int]) -> None:
        self[:] = [self[position] for position in positions]

    def state(self, position: int) -> Any:
        return copy.deepcopy(self[position])

    def load(self, states: Sequence[Any]) -> None:
        self[:] = map(copy.deepcopy, states)


class Tensors(Part):
    """Keeps, saves and loads its attributes that are tensors, whose first axis is the member."""

    def __init__(self, **tensors: Tensor) -> None:
        vars(self).update(tensors)

    def keep(self, positions: Sequence[int]) -> None:
        for name, tensor in self._tensors().items():
            setattr(self, name, tensor[list(positions)])

    def state(self, position: int) -> dict[str, Tensor]:
        return {name: saved_copy(tensor[position]) for name, tensor in self._tensors().items()}

    def load(self, states: Sequence[State]) -> None:
        for name, tensor in self._tensors().items():
            load_into(tensor, [state[name] for state in states], name)

    def _tensors(self) -> dict[str, Tensor]:
        return {name: value for name, value in vars(self).items() if isinstance(value, Tensor)}


class Hyperparameters(Part):
    """The members' parameters. They are never saved, so a fork uses its own."""

    def __init__(self, members: Sequence[Params], device: str = "cpu") -> None:
        self.members = list(members)
        self._device = device
        self._tensors: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        """Each member's value of a numeric parameter, as a new tensor on the device."""
        if name not in self._tensors:
            values = torch.tensor(self.each(name), dtype=torch.float64)
            self._tensors[name] = values.to(self._device, torch.float32)
        # Without a copy, `lr *= 0.5` would last until some other member left the cohort.
        return self._tensors[name].clone()

    def each(self, name: str) -> list[Any]:
        return [member[name] for member in self.members]

    def shared(self, name: str) -> Any:
        """The value that all members have. Training some with another's would be a silent error."""
        first, *others = self.each(name)
        if any(other != first for other in others):
            raise Failed(f"The members of a cohort differ in {name}. Declare it with shared=True.")
        return first

    def keep(self, positions: Sequence[int]) -> None:
        self.members = [self.members[position] for position in positions]
        self._tensors.clear()
