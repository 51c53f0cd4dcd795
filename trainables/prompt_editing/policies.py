"""The two networks. An observation is `vectors` mask vectors of `size`, then `flags` columns."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from trainables.ppo.distributions import Choice, Distribution
from trainables.ppo.networks import Policy, mlp, orthogonal
from trainables.stacked.layers import Linear

HEADS = 4
_BLOCKS = 4


class Shape(NamedTuple):
    vectors: int
    size: int
    flags: int
    actions: int


class _Editor(Policy):
    def __init__(self, shape: Shape, width: int, features: int, hidden: int) -> None:
        super().__init__()
        self.shape = shape
        self.project = Linear(shape.size, width)
        self.actor = orthogonal(mlp(features, hidden, hidden, shape.actions), 0.01)
        self.critic = orthogonal(mlp(features, hidden, hidden, 1), 1.0)

    def features(self, vectors: Tensor, flags: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, observations: Tensor) -> tuple[Distribution, Tensor]:
        vectors, flags = observations.tensor_split([-self.shape.flags], dim=-1)
        vectors = self.project(torch.unflatten(vectors, -1, (self.shape.vectors, self.shape.size)))
        features = self.features(vectors, flags)
        return Choice.from_logits(self.actor(features)), self.critic(features).squeeze(-1)


class MlpEditor(_Editor):
    """The projected mask vector beside the flags."""

    def __init__(self, shape: Shape, width: int, hidden: int) -> None:
        super().__init__(shape, width, shape.vectors * width + shape.flags, hidden)

    def features(self, vectors: Tensor, flags: Tensor) -> Tensor:
        return torch.cat([vectors.flatten(-2), flags], dim=-1)


class TransformerEditor(_Editor):
    """Causal pre-norm blocks over the projected mask vectors and one token for the flags."""

    takes_members = False

    def __init__(self, shape: Shape, width: int, hidden: int) -> None:
        tokens = shape.vectors + 1
        super().__init__(shape, width, tokens * width, hidden)
        self.embed = nn.Linear(shape.flags, width, bias=False)
        self.positions = nn.Parameter(0.02 * torch.randn(tokens, width))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(
                width, HEADS, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
            )
            for _ in range(_BLOCKS)
        )
        self.norm = nn.LayerNorm(width)

    def features(self, vectors: Tensor, flags: Tensor) -> Tensor:
        tokens = torch.cat([vectors, self.embed(flags)[:, None]], dim=1) + self.positions
        causal = nn.Transformer.generate_square_subsequent_mask(tokens.shape[1], tokens.device)
        with sdpa_kernel(SDPBackend.MATH):  # `vmap` cannot batch the fused kernels.
            for block in self.blocks:
                tokens = block(tokens, causal, is_causal=True)
        features: Tensor = self.norm(tokens).flatten(1)
        return features
