"""Layers for tensors of members × features × any further axes.

With the instances last, the graph's sums and products run over long rows, and each feature's batch
statistics come from one stretch of memory. Outside a `Stack`, the member axis has length one.
"""

import torch
from torch import Tensor, nn


def project(weight: Tensor, x: Tensor, offset: Tensor | None = None) -> Tensor:
    """Each member's `weight` times its features, plus `offset`. Members may share one `x`."""
    weight = weight.reshape(-1, *weight.shape[-2:])
    columns = x.flatten(2).expand(weight.shape[0], -1, -1)
    product = weight.bmm(columns) if offset is None else offset.flatten(2).baddbmm(weight, columns)
    return product.view(*weight.shape[:2], *x.shape[2:])


class Projection(nn.Linear):
    """A linear layer over the second axis."""

    def forward(self, input: Tensor) -> Tensor:
        offset = None if self.bias is None else self.bias.view(-1, self.out_features, 1)
        return project(self.weight, input, offset)


class BatchNormReLU(nn.BatchNorm1d):
    """Normalises each feature of each member over the further axes, and then applies ReLU."""

    def forward(self, input: Tensor) -> Tensor:
        assert self.running_mean is not None and self.running_var is not None
        means, variances = self.running_mean.view(-1), self.running_var.view(-1)
        weight, bias = self.weight.flatten(), self.bias.flatten()
        rows = input.reshape(1, means.numel(), -1)
        if self.training:
            output = self._normalize_batch(rows, weight, bias, means, variances)
        else:
            output = nn.functional.batch_norm(rows, means, variances, weight, bias, eps=self.eps)
        return output.relu_().view_as(input)

    def _normalize_batch(
        self, rows: Tensor, weight: Tensor, bias: Tensor, means: Tensor, variances: Tensor
    ) -> Tensor:
        """A group norm with a group for each row equals the batch norm, and is faster on a CPU."""
        assert self.num_batches_tracked is not None and self.momentum is not None
        _, count, length = rows.shape
        output, mean, scale = torch.native_group_norm(
            rows, weight, bias, 1, count, length, count, self.eps
        )
        with torch.no_grad():
            self.num_batches_tracked.add_(1)
            means.lerp_(mean[0], self.momentum)
            unbiased = (scale[0] ** -2 - self.eps) * (length / (length - 1))
            variances.lerp_(unbiased, self.momentum)
        return output
