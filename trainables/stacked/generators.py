"""A random stream for each member."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from trainables import deep
from trainables.stacked.parts import PerMember


class Generators(PerMember[torch.Generator]):
    """They stay on the CPU, so that a member draws the same numbers on every device."""

    @classmethod
    def seeded(cls, seed: int, stream: str, count: int) -> "Generators":
        """`count` generators that start alike, each as that of a lone run with this seed."""
        return cls(deep.generator(seed, stream) for _ in range(count))

    def draw(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Stack `function(*arguments, generator=g)` over the members' generators."""
        return torch.stack([function(*arguments, generator=generator) for generator in self])

    def only(self, drawing: Iterable[bool]) -> "Generators":
        """These generators, with spare ones for the members that must leave their streams as is."""
        pairs = zip(self, drawing, strict=True)
        return Generators(generator if draws else torch.Generator() for generator, draws in pairs)

    def state(self, position: int) -> Tensor:
        return self[position].get_state()

    def load(self, states: Sequence[Tensor]) -> None:
        for generator, state in zip(self, states, strict=True):
            generator.set_state(state)
