"""PPO's formulas."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def advantages(
    rewards: NDArray[np.float32],
    values: NDArray[np.float32],
    ended: NDArray[np.bool_],
    gamma: NDArray[np.float64] | float,
    gae_lambda: NDArray[np.float64] | float,
) -> NDArray[np.float32]:
    """Aₜ = δₜ + γλAₜ₊₁ with δₜ = rₜ + γVₜ₊₁ − Vₜ, and nothing after an episode's end.

    Time is the first axis. `values` has one more row than the others: the state after the last.
    """
    discounts = gamma * ~ended
    found = rewards + discounts * values[1:] - values[:-1]
    for time in reversed(range(len(found) - 1)):
        found[time] += gae_lambda * discounts[time] * found[time + 1]
    return np.asarray(found, np.float32)


def policy_losses(ratios: Tensor, advantages: Tensor, clip: Tensor) -> Tensor:
    """−min(ρA, clamp(ρ, 1 − ε, 1 + ε)A), which is the larger of −ρA and −A − ε|A|."""
    return -(ratios * advantages).clamp(max=advantages.addcmul(clip, advantages.abs()))


def value_losses(values: Tensor, before: Tensor, targets: Tensor, clip: Tensor | None) -> Tensor:
    """The squared errors; with `clip`, no less than they would be had values moved only that far.

    A clip of 0 is off.
    """
    errors = (values - targets).square()
    if clip is None:
        return errors
    held = before + (values - before).clamp(-clip, clip)
    return torch.where(clip > 0, torch.maximum(errors, (held - targets).square()), errors)
