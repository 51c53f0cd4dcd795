"""Episodes in play, and the pool of finished ones.

An episode is kept as its row and its actions; the states are rebuilt when it is replayed.
The first axis of every tensor is the member of the cohort.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from trainables.costly_features.environment import Environment, greedy
from trainables.stacked import Generators, Tensors
from trainables.stacked.parts import index_of, padded_length


class Steps(NamedTuple):
    """Each member's whole episodes, end to end, and then padding."""

    rows: Tensor
    bought: Tensor
    actions: Tensor
    mu: Tensor
    """The probability with which each action was taken."""
    last: Tensor
    counted: Tensor
    """False for the padding."""


class _Episodes(Tensors):
    def __init__(self, members: int, count: int, environment: Environment) -> None:
        self.environment, self.count = environment, count
        zeros, longest = environment.values.new_zeros, environment.features + 1
        self.rows = zeros(members, count, dtype=torch.long)
        self.lengths = zeros(members, count, dtype=torch.long)
        self.actions = zeros(members, count, longest, dtype=torch.int16)
        self.mu = zeros(members, count, longest)


class Pool(_Episodes):
    """A ring buffer of whole episodes for each member."""

    def __init__(self, members: int, count: int, environment: Environment) -> None:
        super().__init__(members, count, environment)
        self.added = self.rows.new_zeros(members)

    def not_full(self) -> list[int]:
        return [at for at, added in enumerate(self.added.tolist()) if added < self.count]

    def add(self, source: _Episodes, finished: Tensor) -> None:
        """Take the episodes of `source` that `finished` marks, as many as there is room for."""
        places = finished.cumsum(1)
        members, taken = (finished & (places <= self.count)).nonzero(as_tuple=True)
        slots = (
            members * self.count + (self.added[members] + places[members, taken] - 1) % self.count
        )
        taken = members * source.count + taken
        for name in ("rows", "lengths", "actions", "mu"):
            own, theirs = (getattr(episodes, name).flatten(0, 1) for episodes in (self, source))
            own.index_copy_(0, slots, theirs.index_select(0, taken))
        self.added.add_(places[:, -1].clamp(max=self.count))

    def sample(self, steps: int, generators: Generators) -> Steps:
        """About `steps` steps, as whole episodes drawn with replacement from a full pool."""
        device, environment = self.rows.device, self.environment
        drawn = [
            torch.randint(self.count, (max(1, steps * self.count // held),), generator=generator)
            for held, generator in zip(self.lengths.sum(1).tolist(), generators, strict=True)
        ]
        chosen = pad_sequence(drawn, batch_first=True, padding_value=-1).to(device)
        members = torch.arange(len(chosen), device=device)[:, None]
        lengths = self.lengths[members, chosen] * (chosen >= 0)
        ends, longest = lengths.cumsum(1), int(lengths.max())
        places = torch.arange(padded_length(int(ends.max())), device=device).repeat(len(ends), 1)
        counted = places < ends[:, -1:]
        # The padding repeats the first step, as an episode of its own.
        episode = torch.searchsorted(ends, places.mul_(counted), right=True)
        until_end = ends.gather(1, episode) - places
        time = lengths.gather(1, episode) - until_end
        # Unused places hold action 0, a class, which the slice of the features leaves out.
        taken_at = torch.full((*chosen.shape, environment.actions), float(longest), device=device)
        actions = self.actions[members, chosen, :longest].long()
        taken_at.scatter_(
            2, actions, torch.arange(longest, device=device).float().expand_as(actions)
        )
        episodes = (members * chosen.shape[1] + episode).flatten()
        bought_at = taken_at.flatten(0, 1)[:, environment.endings :].index_select(0, episodes)
        slots = chosen.gather(1, episode)
        return Steps(
            rows=self.rows.gather(1, slots),
            bought=(time.float()[..., None] - bought_at.view(*time.shape, -1)).clamp_(0, 1),
            actions=actions[members, episode, time],
            mu=self.mu[members, slots, time],
            last=(until_end == 1) | ~counted,
            counted=counted,
        )


class Players(_Episodes):
    """Episodes played side by side. One that ends goes to the pool and begins again."""

    def __init__(self, members: int, count: int, environment: Environment) -> None:
        super().__init__(members, count, environment)
        self.bought = self.mu.new_zeros(members, count, environment.features)

    @torch.inference_mode()
    def step(
        self,
        pool: Pool,
        generators: Generators,
        members: Sequence[int],
        network: Callable[[Tensor], Tensor] | None = None,
        epsilon: Tensor | float = 1.0,
    ) -> None:
        """One ε-greedy action in every episode of `members`. Without a network, it is random."""
        environment, device, index = self.environment, self.rows.device, index_of(members)
        own = generators.select(members)
        drawn = own.draw(torch.randint, environment.rows, (self.count,)).to(device)
        explore, place = own.draw(torch.rand, 2, self.count).to(device).unbind(1)
        lengths, bought = self.lengths[index], self.bought[index]
        self.rows[index] = rows = torch.where(lengths == 0, drawn, self.rows[index])
        legal = environment.legal(rows, bought)
        choices = legal.sum(2)
        nth = (place * choices).floor().minimum(choices - 1)
        actions = torch.searchsorted(legal.cumsum(2), nth[..., None], right=True)[..., 0]
        mu = epsilon / choices
        if network is not None:
            best = greedy(network(environment.observe(rows, bought)), legal)
            actions = torch.where(explore < epsilon, actions, best)
            mu += (1 - epsilon) * (actions == best)

        cells = (
            rows.new_tensor(members)[:, None],
            torch.arange(self.count, device=device),
            lengths,
        )
        self.actions[cells], self.mu[cells] = actions.short(), mu
        self.bought[index] = environment.after(bought, actions)
        self.lengths[index] += 1
        finished = torch.zeros_like(self.rows, dtype=torch.bool)
        finished[index] = actions < environment.endings
        pool.add(self, finished)
        ended = finished.flatten().nonzero()[:, 0]
        for record in (self.lengths, self.actions, self.bought):
            record.flatten(0, 1).index_fill_(0, ended, 0)
