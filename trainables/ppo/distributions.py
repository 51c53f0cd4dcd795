"""Distributions over actions. Unlike torch's own, they sample from a generator that they are given.

The noise is drawn on the CPU, so a saved generator means the same on every device.
"""

import math
from typing import Protocol

import torch
from torch import Tensor

_LOG_ROOT_TAU = 0.5 * math.log(math.tau)


class Distribution(Protocol):
    def sample(self, generator: torch.Generator) -> Tensor: ...

    def mode(self) -> Tensor: ...

    def log_prob(self, actions: Tensor) -> Tensor: ...

    def entropy(self) -> Tensor: ...


class Choice:
    """One of the options along the last axis of `logits`."""

    def __init__(self, logits: Tensor) -> None:
        self.logs = logits.log_softmax(-1)

    def sample(self, generator: torch.Generator) -> Tensor:
        """Each option waits an exponential time at the rate of its probability; the first wins."""
        waits = torch.empty(self.logs.shape).exponential_(generator=generator)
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

    def sample(self, generator: torch.Generator) -> Tensor:
        noise = torch.randn(self.mean.shape, generator=generator)
        return self.mean + self.deviation * noise.to(self.mean.device)

    def mode(self) -> Tensor:
        return self.mean

    def log_prob(self, actions: Tensor) -> Tensor:
        standard = (actions - self.mean) / self.deviation
        return -(0.5 * standard.square() + self.deviation.log() + _LOG_ROOT_TAU).sum(-1)

    def entropy(self) -> Tensor:
        return (0.5 + self.deviation.log() + _LOG_ROOT_TAU).sum(-1)
