"""Pieces that the policies are made of."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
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
    """Standardises the first `size` columns by the mean and variance of a member's rows so far.

    It runs at every step of the environments, so it computes in NumPy, whose calls cost less.
    """

    def __init__(self, members: int, size: int) -> None:
        self.size = size
        self.count = torch.zeros(members, dtype=torch.int64)
        self.mean = torch.zeros(members, size)
        self.variance = torch.ones(members, size)

    @np.errstate(all="ignore")
    def update(self, rows: NDArray[Any], counted: NDArray[np.bool_]) -> None:
        """Take members × rows × columns. `counted` marks the rows to take."""
        if not self.size:
            return
        count, mean, variance = self.count.numpy(), self.mean.numpy(), self.variance.numpy()
        rows = rows[..., : self.size].astype(np.float32, copy=False)
        count += counted.sum(1)
        shares = (counted / np.maximum(count, 1)[:, None]).astype(np.float32)[:, None]
        # Welford's update, for several rows at once.
        before = rows - mean[:, None]
        mean += (shares @ before)[:, 0]
        before *= rows - mean[:, None]
        variance *= 1 - shares.sum(2)
        variance += (shares @ before)[:, 0]

    def deviation(self) -> NDArray[np.float32]:
        return np.asarray(np.sqrt(np.maximum(self.variance.numpy(), _SMALLEST_DEVIATION**2)))

    @np.errstate(all="ignore")
    def __call__(self, rows: NDArray[Any], positions: Positions = None) -> NDArray[np.float32]:
        """A standardised copy of the rows of the members at `positions`."""
        index, rows = index_of(positions), rows.astype(np.float32, order="C")
        if self.size:
            standard = rows[..., : self.size]
            standard -= self.mean.numpy()[index, None]
            standard /= self.deviation()[index, None]
            standard.clip(-_LARGEST_STANDARD, _LARGEST_STANDARD, out=standard)
        return rows
