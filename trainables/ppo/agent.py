"""Proximal policy optimisation (Schulman et al., 2017) for a cohort, in any environments.

The first axis of every array is the member, and the second is its environment or its row.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

from trainables.learner import Metrics, State
from trainables.ppo import objective
from trainables.ppo.diagnostics import Diagnostics
from trainables.ppo.environments import Environments
from trainables.ppo.networks import Standardizer
from trainables.stacked import Adam, Generators, Group, Hyperparameters, PerMember, Stack
from trainables.stacked.cohort import Divergence
from trainables.stacked.parts import Positions, index_of, padded_length

# A ratio over a whole population's actions can overflow, and one this large teaches nothing more.
_LARGEST_LOG_RATIO = 20.0


class Rollout(NamedTuple):
    """A row for each step of each of a member's environments."""

    observations: Tensor
    actions: Tensor
    log_probs: Tensor
    values: Tensor
    targets: Tensor
    advantages: Tensor
    shares: Tensor
    """A row's weight in its member's means. It is 0 if the environment was not live."""


class Agent(Group):
    """Each member's policy and all that trains it. `params` holds `settings.ppo_parameters`.

    The first `standardized` columns of an observation are standardised, by statistics that only
    `collect` changes. Each of `networks` is a part of the policy with a gradient clip of its own,
    and the learning rate `lr_NAME` if that is set. Without them the policy is one part.
    """

    def __init__(
        self,
        policy: Stack[Any],
        params: Hyperparameters,
        generators: Generators,
        divergence: Divergence,
        standardized: int = 0,
        networks: Sequence[str] = (),
    ) -> None:
        self.device = str(policy.weights.device)
        self.policy = policy
        self.standardizer = Standardizer(len(policy), standardized)
        self.optimizer = Adam(policy)
        self.generator = generators
        self.updates = PerMember([0] * len(policy))
        self._params, self._divergence, self._networks = params, divergence, networks
        self._diagnostics = Diagnostics(policy, networks)

    def keep(self, positions: Sequence[int]) -> None:
        """The cohort owns the hyperparameters and the divergence, and drops members from them."""
        for part in (*self._saved_parts().values(), self._diagnostics):
            part.keep(positions)

    @torch.inference_mode()
    def act(
        self,
        observations: NDArray[Any],
        positions: Positions = None,
        generators: Generators | None = None,
    ) -> NDArray[Any]:
        """The likeliest actions, or sampled ones if generators are given. Nothing is learned."""
        seen = self._tensor(self.standardizer(observations, positions))
        distribution, values = self.policy(seen, positions=positions)
        actions = distribution.mode() if generators is None else distribution.sample(generators)
        self._divergence.check("the policy's outputs", actions, values, positions=positions)
        return _playable(actions)

    @torch.no_grad()
    def collect(self, environments: Environments, steps: int) -> Rollout:
        """Act for `steps` steps, or until no environment is live."""
        gamma = np.array(self._params.each("gamma"))[:, None]
        taken: list[tuple[Tensor, ...]] = []
        outcomes = []
        while len(taken) < steps and environments.live.any():
            tensors, arrays = self._step(environments)
            taken.append(tensors)
            outcomes.append(arrays)

        columns = [torch.stack(column, 1) for column in zip(*taken, strict=True)]
        observations, actions, log_probs, values = (column.flatten(1, 2) for column in columns)
        self._divergence.check("the policy's outputs", log_probs, values)
        rewards, beyond, ended, live = map(np.stack, zip(*outcomes, strict=True))
        following = np.zeros(live.shape[1:])
        if environments.live.any():
            following = self._values(environments.observe())
        estimates = np.concatenate([columns[3].cpu().numpy().swapaxes(0, 1), following[None]])
        gae_lambda = np.array(self._params.each("gae_lambda"))[:, None]
        with np.errstate(invalid="ignore", over="ignore"):  # A member may have diverged.
            returns = rewards + gamma * beyond
            found = objective.advantages(returns, estimates, ended, gamma, gae_lambda)
        advantages, counted = (self._tensor(a.swapaxes(0, 1)).flatten(1) for a in (found, live))
        shares = counted / counted.sum(1, keepdim=True).clamp(min=1)
        self._diagnostics.on_rollout(rewards, live, values, shares)
        targets = values + advantages
        return Rollout(observations, actions, log_probs, values, targets, advantages, shares)

    @torch.inference_mode()
    def _step(self, environments: Environments) -> tuple[tuple[Tensor, ...], tuple[Any, ...]]:
        """Act once. Autograd cannot use these tensors, but it can use what `collect` stacks."""
        live = environments.live.copy()
        raw = environments.observe()
        self.standardizer.update(raw, live)
        observations = self._tensor(self.standardizer(raw))
        distribution, values = self.policy(observations)
        actions = distribution.sample(self.generator.only(np.asarray(live.any(1))))
        outcome = environments.step(_playable(actions))
        beyond = np.zeros(live.shape)
        if outcome.cut_short is not None:
            cut, last = outcome.cut_short
            members = np.flatnonzero(cut.any(1)).tolist()
            beyond[cut] = self._values(last[members], members)[cut[members]]
        taken = observations, actions, distribution.log_prob(actions), values
        return taken, (outcome.rewards, beyond, outcome.ended, live)

    def update(self, rollout: Rollout) -> None:
        """Take each member through its rows for its own epochs, in shuffled minibatches."""
        rollout = rollout._replace(advantages=self._normalized(rollout))
        live_rows = [own.nonzero()[:, 0] for own in rollout.shares.cpu()]
        plans = [self._minibatches(at, rows) for at, rows in enumerate(live_rows)]
        rates = self._rates()
        rows_each = rollout.shares.shape[1]
        for turn in range(max(map(len, plans))):
            members = [at for at, plan in enumerate(plans) if turn < len(plan)]
            chosen, watched = zip(*(plans[at][turn] for at in members), strict=True)
            rows = _padded(chosen, math.ceil(rows_each / self._params.shared("minibatches")))
            rows = rows.to(self.device)
            counted = rows >= 0
            rows = rows.clamp_(min=0).add_(rows.new_tensor(members)[:, None], alpha=rows_each)
            columns = [
                column.flatten(0, 1)
                .index_select(0, rows.flatten())
                .view(*rows.shape, *column.shape[2:])
                for column in rollout[:-1]
            ]
            shares = counted / counted.sum(1, keepdim=True)
            self._descend(Rollout._make([*columns, shares]), members, rates, watched)
        updated = [bool(plan) for plan in plans]
        self.updates[:] = [count + own for count, own in zip(self.updates, updated, strict=True)]
        self._diagnostics.on_update(rates, updated)
        self._divergence.check("the weights", self.policy.weights)

    def _normalized(self, rollout: Rollout) -> Tensor:
        advantages, shares = rollout.advantages, rollout.shares
        sizes = shares.count_nonzero(1)[:, None]
        centred = advantages - (shares * advantages).sum(1, keepdim=True)
        variance = (shares * centred.square()).sum(1, keepdim=True) * sizes / (sizes - 1)
        wanted = self._params["normalize_advantages"][:, None].bool() & (sizes > 1)
        return torch.where(wanted, centred / (variance.sqrt() + 1e-8), advantages)

    def _minibatches(self, member: int, rows: Tensor) -> list[tuple[Tensor, bool]]:
        """The rows of each of a member's gradient steps, and whether it is in the last epoch."""
        params, plan = self._params.members[member], []
        for epoch in range(1, params["epochs"] + 1) if len(rows) else ():
            order = rows[torch.randperm(len(rows), generator=self.generator[member])]
            parts = order.tensor_split(min(params["minibatches"], len(rows)))
            plan += [(part, epoch == params["epochs"]) for part in parts]
        return plan

    def _rates(self) -> dict[str, Tensor]:
        """The learning rates of the next update, by the name of the network, or "" for all."""
        rates = {}
        for name in self._networks or [""]:
            own = [
                (params.get(f"lr_{name}") or params["lr"])
                * (max(0.0, 1 - done / params["decay_updates"]) if params["decay_updates"] else 1)
                for params, done in zip(self._params.members, self.updates, strict=True)
            ]
            rates[name] = self._tensor(np.array(own))
        return rates

    def _descend(
        self,
        batch: Rollout,
        members: list[int],
        rates: Mapping[str, Tensor],
        watched: Sequence[bool],
    ) -> None:
        params, index = self._params, index_of(members)

        def own(name: str) -> Tensor:
            return params[name][index, None]

        distribution, values = self.policy(batch.observations, positions=members)
        log_probs = distribution.log_prob(batch.actions)
        log_ratios = (log_probs - batch.log_probs).clamp(max=_LARGEST_LOG_RATIO)
        ratios, entropy = log_ratios.exp(), distribution.entropy()
        value_clip = own("value_clip") if any(params.each("value_clip")) else None
        actor = objective.policy_losses(ratios, batch.advantages, own("clip"))
        critic = objective.value_losses(values, batch.values, batch.targets, value_clip)
        total = actor + own("value_weight") * critic - own("entropy_weight") * entropy
        gradients = self.optimizer.descend(
            (batch.shares * total).sum(1),
            rates,
            max_norm=params["max_grad_norm"],
            epsilon=params["adam_epsilon"],
            positions=members,
        )
        if any(watched):
            with torch.no_grad():
                rows = {
                    "loss/actor": actor,
                    "loss/critic": critic,
                    "loss/total": total,
                    "loss/negative_log_probability": -log_probs,
                    "train/ratio": ratios,
                    "train/approximate_kl": ratios - 1 - log_ratios,
                    "train/entropy": entropy,
                    "train/critic_output": values,
                    "train/target_return": batch.targets,
                }
                limits = params["max_grad_norm"][index]
                self._diagnostics.on_step(members, watched, rows, batch.shares, gradients, limits)

    def diagnostics(self) -> list[Metrics]:
        """Means since the last call. Losses and gradients are those of each update's last epoch."""
        return self._diagnostics.take()

    def weights(self, position: int) -> State:
        parts = {"policy": self.policy, "standardizer": self.standardizer}
        return {name: part.state(position) for name, part in parts.items()}

    def _values(self, observations: NDArray[Any], positions: Positions = None) -> NDArray[Any]:
        seen = self._tensor(self.standardizer(observations, positions))
        return np.asarray(self.policy(seen, positions=positions)[1].cpu())

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.device, torch.float32)


def _padded(minibatches: Sequence[Tensor], limit: int) -> Tensor:
    """The members' rows as a matrix of at most `limit` columns, with −1 as the padding."""
    rows = pad_sequence(list(minibatches), batch_first=True, padding_value=-1)
    return pad(rows, (0, min(padded_length(rows.shape[1]), limit) - rows.shape[1]), value=-1)


def _playable(actions: Tensor) -> NDArray[Any]:
    """A member that has diverged acts on until the pass ends, and must not break a simulator."""
    return actions.nan_to_num(0.0, 0.0, 0.0).cpu().numpy()
