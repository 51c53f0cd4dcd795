"""Episodes in play, and the pool of finished ones.

An episode is kept as its row and its actions; the states are rebuilt when it is replayed.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainables.costly_features.environment import Environment, greedy


class Steps(NamedTuple):
    """Whole episodes, end to end."""

    rows: Tensor
    bought: Tensor
    actions: Tensor
    mu: Tensor
    """The probability with which each action was taken."""
    last: Tensor


class _Episodes(nn.Module):
    """A module, so that its tensors move between devices and are saved like a network's."""

    rows: Tensor
    lengths: Tensor
    actions: Tensor
    mu: Tensor

    def __init__(self, count: int, environment: Environment) -> None:
        super().__init__()
        self.environment = environment
        longest = environment.features + 1
        self.register_buffer("rows", torch.zeros(count, dtype=torch.long))
        self.register_buffer("lengths", torch.zeros(count, dtype=torch.long))
        self.register_buffer("actions", torch.zeros(count, longest, dtype=torch.int16))
        self.register_buffer("mu", torch.zeros(count, longest))


class Pool(_Episodes):
    """A ring buffer of whole episodes."""

    added: Tensor

    def __init__(self, count: int, environment: Environment) -> None:
        super().__init__(count, environment)
        self.register_buffer("added", torch.tensor(0))

    @property
    def full(self) -> bool:
        return int(self.added) >= len(self.rows)

    def add(self, source: _Episodes, finished: Tensor) -> None:
        finished = finished[: len(self.rows)]
        slots = (self.added + torch.arange(len(finished), device=finished.device)) % len(self.rows)
        for name in ("rows", "lengths", "actions", "mu"):
            getattr(self, name).index_copy_(
                0, slots, getattr(source, name).index_select(0, finished)
            )
        self.added.add_(len(finished))

    def sample(self, steps: int, generator: torch.Generator) -> Steps:
        """About `steps` steps, as whole episodes drawn with replacement from a full pool."""
        device = self.rows.device
        count = max(1, steps * len(self.rows) // int(self.lengths.sum()))
        chosen = torch.randint(len(self.rows), (count,), generator=generator, device=device)
        lengths = self.lengths[chosen]
        longest = int(lengths.max())
        times = torch.arange(longest, device=device)
        episode, time = (times < lengths[:, None]).nonzero(as_tuple=True)
        actions = self.actions[chosen, :longest].long()
        # Unused places hold action 0, a class, which the slice of the features leaves out.
        taken_at = torch.full((count, self.environment.actions), float(longest), device=device)
        taken_at.scatter_(1, actions, times.float().expand(count, -1))
        bought_at = taken_at[:, self.environment.endings :].index_select(0, episode)
        slots = chosen[episode]
        return Steps(
            rows=self.rows[slots],
            bought=(time.float()[:, None] - bought_at).clamp_(0, 1),
            actions=actions[episode, time],
            mu=self.mu[slots, time],
            last=time == lengths[episode] - 1,
        )


class Players(_Episodes):
    """Episodes played side by side. One that ends goes to the pool and begins again."""

    bought: Tensor

    def __init__(self, count: int, environment: Environment) -> None:
        super().__init__(count, environment)
        self.register_buffer("bought", torch.zeros(count, environment.features))

    @torch.inference_mode()
    def step(
        self, network: nn.Module, epsilon: float, pool: Pool, generator: torch.Generator
    ) -> None:
        """One ε-greedy action in every episode."""
        environment, count, device = self.environment, len(self.rows), self.rows.device
        drawn = torch.randint(environment.rows, (count,), generator=generator, device=device)
        self.rows.copy_(torch.where(self.lengths == 0, drawn, self.rows))
        legal = environment.legal(self.rows, self.bought)
        choices = legal.sum(1)
        explore, place = torch.rand(2, count, generator=generator, device=device)
        nth = (place * choices).floor().minimum(choices - 1)
        actions = torch.searchsorted(legal.cumsum(1), nth[:, None], right=True)[:, 0]
        mu = epsilon / choices
        if epsilon < 1:
            best = greedy(network(environment.observe(self.rows, self.bought)), legal)
            actions = torch.where(explore < epsilon, actions, best)
            mu += (1 - epsilon) * (actions == best)

        self.actions.scatter_(1, self.lengths[:, None], actions[:, None].short())
        self.mu.scatter_(1, self.lengths[:, None], mu[:, None])
        self.bought.copy_(environment.after(self.bought, actions))
        self.lengths.add_(1)
        finished = (actions < environment.endings).nonzero()[:, 0]
        pool.add(self, finished)
        for record in (self.lengths, self.actions, self.bought):
            record.index_fill_(0, finished, 0)
