"""Pieces that the policies are made of."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from trainables.ppo.distributions import Distribution
from trainables.stacked import Tensors
from trainables.stacked.layers import Linear
from trainables.stacked.parts import Positions, index_of

_SMALLEST_DEVIATION = 1e-5
_LARGEST_STANDARD = 10.0


class Policy(nn.Module):
    """An actor and a critic, written for any number of leading axes."""

    takes_members = True

    def forward(self, observations: Tensor) -> tuple[Distribution, Tensor]:
        """The distribution of each observation's action, and its value."""
        raise NotImplementedError


def mlp(*sizes: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [part for pair in pairwise(sizes) for part in (Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def orthogonal(network: nn.Sequential, last_gain: float) -> nn.Sequential:
    """PPO's usual initial weights. A small `last_gain` makes an actor start almost uniform."""
    layers = [layer for layer in network if isinstance(layer, nn.Linear)]
    for layer in layers:
        nn.init.orthogonal_(layer.weight, last_gain if layer is layers[-1] else math.sqrt(2))
        nn.init.zeros_(layer.bias)
    return network


class Standardizer(Tensors):
    """Standardises the first `size` columns by the mean and variance of a member's rows so far."""

    def __init__(self, members: int, size: int, device: str = "cpu") -> None:
        self.size = size
        self.count = torch.zeros(members, dtype=torch.int64, device=device)
        self.mean = torch.zeros(members, size, device=device)
        self.variance = torch.ones(members, size, device=device)

    def update(self, rows: Tensor, counted: Tensor | None = None) -> None:
        """Take members × rows × columns. `counted` marks the rows to take, if not all of them."""
        if not self.size:
            return
        if counted is None:
            counted = rows.new_ones(rows.shape[:2], dtype=torch.bool)
        rows, added = rows[..., : self.size], counted.sum(1)
        shares = (counted / self.count.add_(added).clamp(min=1)[:, None])[:, None]
        # Welford's update, for several rows at once.
        before = rows - self.mean[:, None]
        self.mean.add_(shares.bmm(before)[:, 0])
        spread = shares.bmm(before.mul_(rows - self.mean[:, None]))[:, 0]
        self.variance.mul_(1 - shares.sum(2)).add_(spread)

    def deviation(self) -> Tensor:
        return self.variance.clamp(min=_SMALLEST_DEVIATION**2).sqrt_()

    def __call__(self, rows: Tensor, positions: Positions = None) -> Tensor:
        if not self.size:
            return rows
        index = index_of(positions)
        standard = rows[..., : self.size] - self.mean[index, None]
        standard.div_(self.deviation()[index, None]).clamp_(-_LARGEST_STANDARD, _LARGEST_STANDARD)
        if self.size == rows.shape[-1]:
            return standard
        return torch.cat([standard, rows[..., self.size :]], dim=-1)
