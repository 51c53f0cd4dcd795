"""Layers that take a member axis first when a `Stack` gives their weights one.

Outside a stack, they behave as the PyTorch layers that they derive from.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

_MINUS_ONE = torch.tensor(-1.0)


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """`torch.nn.functional.linear`, for weights that may have a member axis."""
    if weight.dim() == 2:
        return nn.functional.linear(input, weight, bias)
    apply: Any = _Affine.apply if torch.is_grad_enabled() else _affine
    product: Tensor = apply(input.flatten(1, -2), weight, bias)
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
        return _affine_gradients(gradient, *context.saved_tensors, *context.needs_input_grad[::2])


def _affine_gradients(
    gradient: Tensor, rows: Tensor, weight: Tensor, of_rows: bool, of_bias: bool
) -> tuple[Any, ...]:
    """The gradients of the rows, the weight and the bias, with None for one that is not wanted."""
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
        shape = self.weight.shape[0], *[1] * (input.dim() - 2), -1
        return torch.addcmul(self.bias.view(shape), standard, self.weight.view(shape))


class TanhNetwork(nn.Sequential):
    """`Linear` layers with biases, and `nn.Tanh` between them.

    In a stack it takes members × rows × features, and is one step of autograd, which saves calls.
    """

    def forward(self, input: Tensor) -> Tensor:
        layers: list[Any] = list(self)[::2]
        weights = [weight for layer in layers for weight in (layer.weight, layer.bias)]
        output: Tensor
        if weights[0].dim() == 2:
            output = super().forward(input)  # type: ignore[no-untyped-call]
        elif torch.is_grad_enabled():
            output = _TanhNetwork.apply(input, *weights)  # type: ignore[no-untyped-call]
        else:
            output = _activations(input, weights)[-1]
        return output


def _activations(rows: Tensor, weights: Sequence[Tensor]) -> list[Tensor]:
    """The input of each layer, and then the last one's output."""
    found = [rows]
    for weight, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        # tanh(x) = 2σ(2x) − 1. PyTorch's own tanh is several times slower on AMD processors.
        doubled = torch.baddbmm(bias.unsqueeze(1), found[-1], weight.mT, beta=2, alpha=2)
        found.append(torch.add(_MINUS_ONE, doubled.sigmoid_(), alpha=2, out=doubled))
    return [*found, _affine(found[-1], *weights[-2:])]


class _TanhNetwork(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, *weights: Tensor) -> Tensor:
        *inputs, output = _activations(rows, weights)
        context.save_for_backward(*inputs, *weights[::2])
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        saved, found = context.saved_tensors, list[Tensor]()
        depth, of_rows = len(saved) // 2, context.needs_input_grad[0]
        for at in reversed(range(depth)):
            rows, weight = saved[at], saved[depth + at]
            gradient, *own = _affine_gradients(gradient, rows, weight, at > 0 or of_rows, True)
            found[:0] = own
            if at > 0:
                torch.ops.aten.tanh_backward.grad_input(gradient, rows, grad_input=gradient)
        return gradient, *found
