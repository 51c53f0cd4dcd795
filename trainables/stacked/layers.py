"""Layers that take a member axis first when a `Stack` gives their weights one.

Outside a stack, they behave as the PyTorch layers that they derive from.
"""

from typing import Any

import torch
from torch import Tensor, nn

_MINUS_ONE = torch.tensor(-1.0)


def _along_members(weight: Tensor, like: Tensor) -> Tensor:
    """`weight`, of members × features, with axes between the two so that it broadcasts."""
    return weight.view(len(weight), *[1] * (like.dim() - 2), -1)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if self.weight.dim() == 2:
            return super().forward(input)
        rows = input.flatten(1, -2)
        apply: Any = _Affine.apply if torch.is_grad_enabled() else _affine
        product: Tensor = apply(rows, self.weight, self.bias)
        return product if input.dim() == 3 else product.view(*input.shape[:-1], -1)


def _affine(rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if bias is None:
        return torch.bmm(rows, weight.mT)
    if weight.shape[1] == 1:
        # The other way round, MKL rounds a stack of one differently from a larger stack.
        return torch.baddbmm(bias.unsqueeze(1), weight, rows.mT).mT.clone()
    return torch.baddbmm(bias.unsqueeze(1), rows, weight.mT)


class _Affine(torch.autograd.Function):
    """Autograd's own backward pass takes up to ten times as long for a layer with few outputs."""

    @staticmethod
    def forward(context: Any, rows: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(rows, weight)
        return _affine(rows, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight = context.saved_tensors
        of_rows, _, of_bias = context.needs_input_grad
        widens = weight.shape[1] > weight.shape[2]
        return (
            gradient.bmm(weight) if of_rows else None,
            rows.mT.bmm(gradient).mT if widens else gradient.mT.bmm(rows),
            gradient.sum(1) if of_bias else None,
        )


class LayerNorm(nn.LayerNorm):
    """Layer normalisation of the last axis."""

    def forward(self, input: Tensor) -> Tensor:
        if self.weight.dim() == 1:
            return super().forward(input)
        standard = nn.functional.layer_norm(input, self.normalized_shape, eps=self.eps)
        weight, bias = _along_members(self.weight, input), _along_members(self.bias, input)
        return torch.addcmul(bias, standard, weight)


class BatchNorm(nn.BatchNorm1d):
    """Batch normalisation whose channels are the last axis. Each member has its own statistics."""

    def forward(self, input: Tensor) -> Tensor:
        if self.weight.dim() == 1:
            return super().forward(input.flatten(0, -2)).view_as(input)
        means, variances, batches = self.running_mean, self.running_var, self.num_batches_tracked
        assert means is not None and variances is not None and batches is not None
        if not self.training:
            scale = self.weight * (variances + self.eps).rsqrt()
            shift = self.bias - means * scale
            return torch.addcmul(_along_members(shift, input), input, _along_members(scale, input))
        batches.add_(1)
        # A call for each member is faster than moving the members into the axis of the channels.
        members = zip(input.flatten(1, -2), means, variances, self.weight, self.bias, strict=True)
        options = True, self.momentum or 0.0, self.eps
        return torch.stack([nn.functional.batch_norm(*own, *options) for own in members]).view_as(
            input
        )


class Tanh(nn.Module):
    """tanh(x) as 2σ(2x) − 1, in place. PyTorch's is several times slower on AMD processors."""

    def forward(self, input: Tensor) -> Tensor:
        if not input.requires_grad:
            return _tanh(input)
        output: Tensor = _Tanh.apply(input)  # type: ignore[no-untyped-call]
        return output


def _tanh(input: Tensor) -> Tensor:
    return torch.add(_MINUS_ONE, input.add_(input).sigmoid_(), alpha=2, out=input)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, input: Tensor) -> Tensor:
        context.mark_dirty(input)
        context.save_for_backward(_tanh(input))
        return input

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Any:
        return torch.ops.aten.tanh_backward(gradient, *context.saved_tensors)
