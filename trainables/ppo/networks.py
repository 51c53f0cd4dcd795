"""Pieces that the policies are made of."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from trainables.ppo.distributions import Distribution

_SMALLEST_DEVIATION = 1e-5
_LARGEST_STANDARD = 10.0


class Policy(nn.Module):
    """An actor and a critic."""

    def forward(self, observations: Tensor) -> tuple[Distribution, Tensor]:
        """The distribution of each observation's action, and its value."""
        raise NotImplementedError


def mlp(*sizes: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [part for pair in pairwise(sizes) for part in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def orthogonal(network: nn.Sequential, last_gain: float) -> nn.Sequential:
    """PPO's usual initial weights. A small `last_gain` makes an actor start almost uniform."""
    layers = [layer for layer in network if isinstance(layer, nn.Linear)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else math.sqrt(2))
        nn.init.zeros_(layer.bias)
    return network


class Standardizer(nn.Module):
    """Standardises the first `size` columns by the mean and variance of all rows shown so far."""

    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    def update(self, rows: Tensor) -> None:
        if not self.size:
            return
        rows = rows[:, : self.size]
        share = len(rows) / self.count.add_(len(rows))
        before = rows - self.mean
        self.mean.add_(share * before.mean(0))
        # Welford's update, for several rows at once.
        self.variance.lerp_((before * (rows - self.mean)).mean(0), share)

    def deviation(self) -> Tensor:
        return self.variance.clamp(min=_SMALLEST_DEVIATION**2).sqrt()

    def forward(self, rows: Tensor) -> Tensor:
        if not self.size:
            return rows
        standard = (rows[:, : self.size] - self.mean) / self.deviation()
        standard = standard.clamp(-_LARGEST_STANDARD, _LARGEST_STANDARD)
        if self.size == rows.shape[1]:
            return standard
        return torch.cat([standard, rows[:, self.size :]], dim=1)
