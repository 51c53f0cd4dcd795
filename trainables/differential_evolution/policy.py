"""RLDE-AFL's networks: a feature extractor that attends both ways, an actor and a critic."""

import functools
import math

import torch
from torch import Tensor, nn

from trainables.differential_evolution.operators import CROSSOVERS, MUTATIONS
from trainables.ppo.distributions import Choice, Distribution, Gaussian
from trainables.ppo.networks import Policy, mlp
from trainables.stacked import Generators
from trainables.stacked.layers import LayerNorm, Linear, linear

_BUDGET_FEATURES = 16
_FEED_FORWARD = 16
_ACTOR_HIDDEN = 32
_MAX_UNFUSED_TOKENS = 32


class AttentionBlock(nn.Module):
    """One head over the next-to-last axis; each residual is followed by a layer norm."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.query_key_value = Linear(hidden, 3 * hidden)
        self.output = Linear(hidden, hidden)
        self.first_norm = LayerNorm(hidden)
        self.feed_forward = mlp(hidden, _FEED_FORWARD, hidden)
        self.second_norm = LayerNorm(hidden)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = self.first_norm(self._attend(tokens) + tokens)
        mixed: Tensor = self.second_norm(tokens + self.feed_forward(tokens))
        return mixed

    def _attend(self, tokens: Tensor) -> Tensor:
        """With one head, the four projections merge into two, and the tokens are their own keys.

        qᵢ·kⱼ = (Kᵀqᵢ)·xⱼ plus a term without j, which the softmax ignores. The attention weights
        sum to 1, so the values' projection can come after their mean.
        """
        projections = self.query_key_value
        affine = torch.cat([projections.weight, projections.bias[..., None]], -1)
        query, key, value = affine.chunk(3, -2)
        before = key[..., :-1].mT @ query / math.sqrt(tokens.shape[-1])
        after = self.output.weight @ value
        queries = linear(tokens, before[..., :-1], before[..., -1])
        means = _weighted_means(queries.flatten(0, -3), tokens.flatten(0, -3))
        return linear(means.view_as(tokens), after[..., :-1], after[..., -1] + self.output.bias)


def _weighted_means(queries: Tensor, tokens: Tensor) -> Tensor:
    """softmax(queries · tokensᵀ) · tokens, for a batch of sequences."""
    if tokens.shape[1] <= _MAX_UNFUSED_TOKENS:
        return tokens.bmm(queries.mT).softmax(1).mT.bmm(tokens)
    # The fused kernel is slower on short sequences, but it never stores the square of their length.
    attention = nn.functional.scaled_dot_product_attention
    return attention(queries[:, None], tokens[:, None], tokens[:, None], scale=1.0)[:, 0]


@functools.cache
def sinusoids(positions: int, width: int, device: torch.device) -> Tensor:
    """sin(j / 10000^(2i/width)) in column 2i of row j, and its cosine in column 2i + 1."""
    columns = torch.arange(width, device=device)
    angles = torch.arange(positions, device=device)[:, None] / 10_000 ** (columns // 2 * 2 / width)
    return torch.where(columns % 2 == 0, angles.sin(), angles.cos())


class Extractor(nn.Module):
    """Features of each individual, for a population of any size and dimension."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.embed = Linear(3, hidden, bias=False)
        self.across_individuals = AttentionBlock(hidden)
        self.across_dimensions = AttentionBlock(hidden)
        self.budget = Linear(1, _BUDGET_FEATURES, bias=False)

    def forward(self, observations: Tensor) -> Tensor:
        points, cost, used = observations.tensor_split([-3, -1], dim=-1)
        dimension = points.shape[-1]
        by_dimension = points.mT.unsqueeze(-1)
        costs = cost.unsqueeze(-3).expand(*by_dimension.shape[:-1], -1)
        tokens = self.embed(torch.cat([by_dimension, costs], dim=-1))
        tokens = self.across_individuals(tokens).transpose(-3, -2).contiguous()
        tokens.add_(sinusoids(dimension, tokens.shape[-1], tokens.device), alpha=0.5)
        tokens = self.across_dimensions(tokens)
        return torch.cat([tokens.mean(-2), self.budget(used)], dim=-1)


class Configuration:
    """The actions of a whole population, which count as one."""

    def __init__(self, mutation: Choice, crossover: Choice, numbers: Gaussian) -> None:
        self.parts: tuple[Distribution, ...] = (mutation, crossover, numbers)

    def sample(self, generators: Generators) -> Tensor:
        return _joined(*(part.sample(generators) for part in self.parts))

    def mode(self) -> Tensor:
        return _joined(*(part.mode() for part in self.parts))

    def log_prob(self, actions: Tensor) -> Tensor:
        own = (actions[..., 0], actions[..., 1], actions[..., 2:])
        logs = [part.log_prob(action) for part, action in zip(self.parts, own, strict=True)]
        return torch.stack(logs).sum((0, -1))

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum((0, -1))


def _joined(mutations: Tensor, crossovers: Tensor, numbers: Tensor) -> Tensor:
    return torch.cat([mutations[..., None], crossovers[..., None], numbers], dim=-1)


class Actor(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.mutation = mlp(features, _ACTOR_HIDDEN, len(MUTATIONS))
        self.crossover = mlp(features, _ACTOR_HIDDEN, len(CROSSOVERS))
        # Three numbers belong to the mutation (F, p, F₂) and two to the crossover (CR, p_c).
        self.means = nn.ModuleList(mlp(features, _ACTOR_HIDDEN, size) for size in (3, 2))
        self.deviations = nn.ModuleList(mlp(features, _ACTOR_HIDDEN, size) for size in (3, 2))

    def forward(self, features: Tensor) -> Configuration:
        means, deviations = (
            torch.cat([head(features) for head in heads], dim=-1).tanh() + 1
            for heads in (self.means, self.deviations)
        )
        return Configuration(
            Choice.from_logits(self.mutation(features)),
            Choice.from_logits(self.crossover(features)),
            Gaussian(means / 2, 0.1 + 0.3 * deviations),
        )


class Controller(Policy):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.extractor = Extractor(hidden)
        self.actor = Actor(hidden + _BUDGET_FEATURES)
        self.critic = mlp(hidden + _BUDGET_FEATURES, 16, 8, 1)

    def forward(self, observations: Tensor) -> tuple[Distribution, Tensor]:
        features = self.extractor(observations)
        return self.actor(features), self.critic(features).mean((-2, -1))
