"""Adam for a stack, with each member's own learning rate, gradient clip and moments."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from trainables.learner import State
from trainables.stacked.parts import (
    Part,
    Positions,
    index_of,
    load_into,
    require_per_member,
    saved_copy,
)
from trainables.stacked.stack import Stack

Scalars = Tensor | float
"""A number for each member of the stack, or one for all."""

_BETAS = (0.9, 0.999)


class Adam(Part):
    """Each member's moments and count of steps.

    Hyperparameters are given at each step, so a loaded state cannot bring old ones with it.
    """

    def __init__(self, stack: Stack[Any]) -> None:
        self._stack = stack
        self._steps = stack.weights.new_zeros(len(stack), 1, dtype=torch.int64)
        self._means = torch.zeros_like(stack.weights)
        self._squares = torch.zeros_like(stack.weights)
        self._log_betas = stack.weights.new_tensor([math.log(beta) for beta in _BETAS])

    def descend(
        self,
        losses: Tensor,
        lr: Scalars | Mapping[str, Scalars],
        *,
        max_norm: Scalars = 0.0,
        epsilon: Scalars = 1e-8,
        weight_decay: Scalars | None = None,
        positions: Positions = None,
    ) -> Tensor:
        """Take each member one step down its loss, and return the gradients before clipping.

        A gradient's norm is clipped to `max_norm`, unless that is 0. `weight_decay` is AdamW's.
        `lr` may map the names of submodules to their rates: each is then clipped by itself, and
        the others stay as they are. Only the members at `positions` take a step.
        """
        require_per_member("the loss", losses, len(self._stack if positions is None else positions))
        (gradients,) = torch.autograd.grad(losses.sum(), self._stack.weights)
        index = index_of(positions)
        everyone = (self._stack.weights.detach(), self._means, self._squares, self._steps)
        weights, means, squares, steps = chosen = [tensor[index] for tensor in everyone]
        gradients = gradients[index]

        def column(value: Scalars) -> Scalars:
            if isinstance(value, Tensor):
                return require_per_member("a hyperparameter", value, len(self._stack))[index, None]
            return value

        limit = torch.as_tensor(column(max_norm), device=weights.device)
        # With t steps, the bias corrections are 1 − β₁ᵗ and 1 − β₂ᵗ.
        first, second = (steps.add_(1) * self._log_betas).expm1_().neg_().chunk(2, 1)
        root = second.sqrt()
        for name, rate in lr.items() if isinstance(lr, Mapping) else [("", lr)]:
            part = self._stack.columns_of(name)
            weight, mean, square = weights[:, part], means[:, part], squares[:, part]
            norm = torch.linalg.vector_norm(gradients[:, part], dim=1, keepdim=True)
            scale = (limit / (norm + 1e-6)).clamp_(max=1).masked_fill_(limit == 0, 1)
            gradient = gradients[:, part] * scale
            mean.lerp_(gradient, 1 - _BETAS[0])
            square.mul_(_BETAS[1]).addcmul_(gradient, gradient, value=1 - _BETAS[1])
            if weight_decay is not None:
                weight.mul_(1 - column(rate) * column(weight_decay))
            spread = torch.sqrt(square, out=gradient).add_(column(epsilon) * root)
            weight.addcmul_(torch.div(mean, spread, out=spread), -column(rate) * root / first)
        if isinstance(index, list):  # The step has then moved copies.
            for tensor, rows in zip(everyone, chosen, strict=True):
                tensor[index] = rows
        return gradients

    def keep(self, positions: Sequence[int]) -> None:
        self._steps, self._means, self._squares = (
            tensor[list(positions)] for tensor in (self._steps, self._means, self._squares)
        )

    def state(self, position: int) -> State:
        """The moments, laid out as `torch.optim.Adam` saves them."""
        step = saved_copy(self._steps[position, 0]).float()
        return {
            "state": {
                number: {"step": step} | {k: saved_copy(v[position]) for k, v in moments.items()}
                for number, moments in enumerate(self._moments())
            }
        }

    def load(self, states: Sequence[State]) -> None:
        """`torch.optim.Adam` saves nothing for a parameter that has not yet had a gradient."""
        saved = [state["state"] for state in states]
        for number, moments in enumerate(self._moments()):
            for name, tensor in moments.items():
                unused = {name: torch.zeros(tensor.shape[1:])}
                load_into(tensor, [own.get(number, unused)[name] for own in saved], name)
        steps = [max((int(one["step"]) for one in own.values()), default=0) for own in saved]
        self._steps[:, 0] = torch.tensor(steps)

    def _moments(self) -> list[dict[str, Tensor]]:
        means, squares = self._stack.split(self._means), self._stack.split(self._squares)
        return [{"exp_avg": means[name], "exp_avg_sq": squares[name]} for name in means]
