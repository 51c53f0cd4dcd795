"""PPO's formulas."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def advantages(
    rewards: NDArray[np.float32],
    values: NDArray[np.float32],
    ended: NDArray[np.bool_],
    gamma: float,
    gae_lambda: float,
) -> NDArray[np.float32]:
    """Aₜ = δₜ + γλAₜ₊₁ with δₜ = rₜ + γVₜ₊₁ − Vₜ, and nothing after an episode's end.

    Time is the first axis. `values` has one more row than the others: the state after the last.
    """
    discounts = gamma * ~ended
    found = rewards + discounts * values[1:] - values[:-1]
    for time in reversed(range(len(found) - 1)):
        found[time] += gae_lambda * discounts[time] * found[time + 1]
    return np.asarray(found, np.float32)


def policy_loss(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """−mean min(ρA, clamp(ρ, 1 − ε, 1 + ε)A)."""
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages).mean()


def value_loss(values: Tensor, before: Tensor, targets: Tensor, clip: float) -> Tensor:
    """The squared error; with `clip`, no less than it would be had values moved only that far."""
    errors = (values - targets).square()
    if clip:
        held = before + (values - before).clamp(-clip, clip)
        errors = torch.maximum(errors, (held - targets).square())
    return errors.mean()
