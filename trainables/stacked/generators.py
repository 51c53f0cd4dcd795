"""A random stream for each member."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from trainables import seeding
from trainables.stacked.parts import PerMember


class Generators(PerMember[torch.Generator]):
    """A generator for each member. They stay on the CPU, so every device gets the same numbers."""

    @classmethod
    def seeded(cls, seed: int, stream: str, count: int) -> "Generators":
        """`count` generators that start alike, each as that of a lone run with this seed."""
        return cls(seeding.generator(seed, stream) for _ in range(count))

    def draw(self, function: Callable[..., Tensor], *arguments: Any) -> Tensor:
        """Stack `function(*arguments, generator=g)` over the members' generators."""
        return torch.stack([function(*arguments, generator=generator) for generator in self])

    def select(self, positions: Iterable[int]) -> "Generators":
        """The generators of these members, which are not copied."""
        return Generators(self[position] for position in positions)

    def only(self, drawing: Iterable[bool]) -> "Generators":
        """These generators, but with a throwaway one for each member that is not `drawing`."""
        pairs = zip(self, drawing, strict=True)
        return Generators(generator if draws else torch.Generator() for generator, draws in pairs)

    def state(self, position: int) -> Tensor:
        return self[position].get_state()

    def load(self, states: Sequence[Tensor]) -> None:
        for generator, state in zip(self, states, strict=True):
            generator.set_state(state)
