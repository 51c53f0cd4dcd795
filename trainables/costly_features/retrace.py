"""Retrace targets (Munos et al., 2016) with double Q-learning."""

import torch
from torch import Tensor

from trainables.costly_features.environment import greedy
from trainables.costly_features.experience import Steps


def retrace(
    steps: Steps,
    rewards: Tensor,
    legal: Tensor,
    online_q: Tensor,
    target_q: Tensor,
    eta: Tensor | float,
    kappa: Tensor | float,
) -> Tensor:
    """Gₜ = rₜ + Σₐ π(a|sₜ₊₁) Q′(sₜ₊₁, a) + wₜ₊₁ (Gₜ₊₁ − Q′(sₜ₊₁, aₜ₊₁)), capped at 0.

    π is η-greedy under the online network, Q′ is the target network and w = κ min(1, π/μ).
    """
    best = greedy(online_q, legal)
    share = eta / legal.sum(-1)
    best_q, taken_q = target_q.gather(-1, torch.stack([best, steps.actions], -1)).unbind(-1)
    expected = share * (target_q * legal).sum(-1) + (1 - eta) * best_q
    pi = share + (1 - eta) * (steps.actions == best)
    w = kappa * (pi / steps.mu).clamp(max=1)

    going = ~steps.last
    returns = rewards + going * (expected - w * taken_q).roll(-1, -1)
    carry = going * w.roll(-1, -1)
    # Gₜ = returnsₜ + carryₜ Gₜ₊ₛₚₐₙ. Putting it into itself doubles the span, and carry is zero
    # across the end of an episode, so log₂(longest episode) rounds solve all episodes at once.
    span = 1
    while carry.any() and span < returns.shape[-1]:
        returns = returns.addcmul(carry, returns.roll(-span, -1))
        carry = carry * carry.roll(-span, -1)
        span *= 2
    return returns.clamp(max=0)
