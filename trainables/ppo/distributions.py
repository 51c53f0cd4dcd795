"""Distributions over actions. Unlike torch's own, they sample from generators that they are given.

The first axis is the member of the cohort, and each member's noise comes from its own generator.
"""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from trainables.stacked import Generators

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Distribution(Protocol):
    def sample(self, generators: Generators) -> Tensor: ...

    def mode(self) -> Tensor: ...

    def log_prob(self, actions: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...


class Choice(NamedTuple):
    """One of the options along the last axis. It is a tuple so that `vmap` can return it."""

    logs: Tensor

    @classmethod
    def from_logits(cls, logits: Tensor) -> "Choice":
        # A CPU takes the softmax over a short last axis ten times slower than over another.
        return cls(logits.mT.contiguous().log_softmax(-2).mT)

    def sample(self, generators: Generators) -> Tensor:
        """Each option waits an exponential time at the rate of its probability; the first wins."""
        waits = torch.empty(self.logs.shape)
        for own, generator in zip(waits, generators, strict=True):
            own.exponential_(generator=generator)
        return (self.logs - waits.to(self.logs.device).log()).argmax(-1)

    def mode(self) -> Tensor:
        return self.logs.argmax(-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        return self.logs.gather(-1, actions.long()[..., None])[..., 0]

    def entropy(self) -> Tensor:
        return -(self.logs.exp() * self.logs).sum(-1)


class Gaussian:
    """Independent normal numbers along the last axis."""

    def __init__(self, mean: Tensor, deviation: Tensor) -> None:
        self.mean = mean
        self.deviation = deviation.expand_as(mean)

    def sample(self, generators: Generators) -> Tensor:
        noise = generators.draw(torch.randn, self.mean.shape[1:])
        return self.mean + self.deviation * noise.to(self.mean.device)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        standard = (actions - self.mean) / self.deviation
        return -(0.5 * standard.square() + self.deviation.log() + _LOG_ROOT_TAU).sum(-1)

    def entropy(self) -> Tensor:
        return (0.5 + self.deviation.log() + _LOG_ROOT_TAU).sum(-1)
