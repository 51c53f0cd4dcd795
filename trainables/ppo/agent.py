"""Proximal policy optimisation (Schulman et al., 2017) for any batch of environments."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from trainables import deep
from trainables.learner import Params, State
from trainables.ppo import objective
from trainables.ppo.networks import Policy, Standardizer

# A ratio over a whole population's actions can overflow, and one this large teaches nothing more.
_LARGEST_LOG_RATIO = 20.0


class Outcome(NamedTuple):
    """What one step did to each environment."""

    rewards: NDArray[Any]
    ended: NDArray[np.bool_]
    cut_short: tuple[NDArray[np.bool_], NDArray[Any]] | None = None
    """Those that a time limit ended, and their last observations, whose values still count."""


class Environments(Protocol):
    live: NDArray[np.bool_]
    """Those that the next step counts for. An environment that has ended may wait for the rest."""

    def observe(self) -> NDArray[Any]: ...

    def step(self, actions: NDArray[Any]) -> Outcome: ...


class Rollout(NamedTuple):
    """One row for each step of each live environment."""

    observations: Tensor
    actions: Tensor
    log_probs: Tensor
    values: Tensor
    targets: Tensor
    advantages: Tensor


class Agent:
    """A policy and all that trains it. `params` holds those of `settings.ppo_parameters`.

    The first `standardized` columns of an observation are standardised, by statistics that only
    `collect` changes. `rates` names parts of the policy, each with a learning rate and a gradient
    clip of its own; without it the policy is one part.
    """

    def __init__(
        self,
        policy: Policy,
        params: Params,
        seed: int,
        device: str,
        standardized: int = 0,
        rates: Mapping[str, float] | None = None,
    ) -> None:
        self.policy = policy.to(device)
        self.standardizer = Standardizer(standardized).to(device)
        self.params = params
        self.device = device
        self.updates = 0
        self._rates = rates or {"policy": params["lr"]}
        groups = [
            {"name": name, "params": (policy.get_submodule(name) if rates else policy).parameters()}
            for name in self._rates
        ]
        self._optimizer = torch.optim.Adam(groups, eps=params["adam_epsilon"], fused=True)
        self._generator = deep.generator(seed, "ppo")
        self._tally: defaultdict[str, list[Any]] = defaultdict(list)

    @torch.inference_mode()
    def act(
        self, observations: NDArray[Any], generator: torch.Generator | None = None
    ) -> NDArray[Any]:
        """The likeliest actions, or sampled ones if a generator is given. Nothing is learned."""
        distribution, values = self.policy(self.standardizer(self._tensor(observations)))
        actions = distribution.mode() if generator is None else distribution.sample(generator)
        deep.check_finite("the policy's outputs", actions, values)
        return np.asarray(actions.cpu())

    @torch.no_grad()
    def collect(self, environments: Environments, steps: int) -> Rollout:
        """Act for `steps` steps, or until no environment is live."""
        taken: list[tuple[Tensor, ...]] = []
        outcomes = []
        while len(taken) < steps and environments.live.any():
            tensors, arrays = self._step(environments)
            taken.append(tensors)
            outcomes.append(arrays)

        observations, actions, log_probs, values = map(torch.stack, zip(*taken, strict=True))
        rewards, beyond, ended, live = map(np.stack, zip(*outcomes, strict=True))
        following = np.zeros(len(environments.live))
        if environments.live.any():
            following = self._values(environments.observe())
        estimates = np.vstack([values.cpu().numpy(), following])
        advantages = self._tensor(
            objective.advantages(
                rewards + beyond, estimates, ended, self.params["gamma"], self.params["gae_lambda"]
            )
        )
        self._tally["train/mean_reward"].append(rewards[live].mean())
        self._tally["train/largest_reward"].append(rewards[live].max())
        columns = (observations, actions, log_probs, values, values + advantages, advantages)
        counted = torch.from_numpy(live).to(self.device)
        return Rollout(*(column[counted] for column in columns))

    @torch.inference_mode()
    def _step(self, environments: Environments) -> tuple[tuple[Tensor, ...], tuple[Any, ...]]:
        """Act once. Autograd cannot use these tensors, but it can use what `collect` stacks."""
        live = environments.live.copy()
        raw = self._tensor(environments.observe())
        self.standardizer.update(raw if live.all() else raw[torch.from_numpy(live)])
        observations = self.standardizer(raw)
        distribution, values = self.policy(observations)
        actions = distribution.sample(self._generator)
        log_probs = distribution.log_prob(actions)
        deep.check_finite("the policy's outputs", log_probs, values)
        outcome = environments.step(actions.cpu().numpy())
        beyond = np.zeros(len(live))
        if outcome.cut_short is not None:
            cut, last = outcome.cut_short
            beyond[cut] = self.params["gamma"] * self._values(last)
        return (observations, actions, log_probs, values), (
            outcome.rewards,
            beyond,
            outcome.ended,
            live,
        )

    def update(self, rollout: Rollout) -> None:
        """Go through `rollout` for some epochs, in shuffled minibatches."""
        params, size = self.params, len(rollout.values)
        if params["normalize_advantages"] and size > 1:
            deviation, mean = torch.std_mean(rollout.advantages)
            rollout = rollout._replace(advantages=(rollout.advantages - mean) / (deviation + 1e-8))
        decay = self.updates / params["decay_updates"] if params["decay_updates"] else 0.0
        for group in self._optimizer.param_groups:
            group["lr"] = self._rates[group["name"]] * max(0.0, 1 - decay)
            self._tally[f"learnrate/{group['name']}"].append(group["lr"])
        for epoch in range(1, params["epochs"] + 1):
            order = torch.randperm(size, generator=self._generator).to(self.device)
            for rows in order.tensor_split(min(params["minibatches"], size)):
                minibatch = Rollout(*(column.index_select(0, rows) for column in rollout))
                self._descend(minibatch, watched=epoch == params["epochs"])
        self.updates += 1
        self._tally["train/values"] = [rollout.values]
        deep.check_finite("the weights", *self.policy.parameters())

    def _descend(self, rollout: Rollout, watched: bool) -> None:
        params = self.params
        distribution, values = self.policy(rollout.observations)
        log_probs = distribution.log_prob(rollout.actions)
        log_ratios = (log_probs - rollout.log_probs).clamp(max=_LARGEST_LOG_RATIO)
        ratios, entropy = log_ratios.exp(), distribution.entropy().mean()
        actor = objective.policy_loss(ratios, rollout.advantages, params["clip"])
        critic = objective.value_loss(values, rollout.values, rollout.targets, params["value_clip"])
        loss = actor + params["value_weight"] * critic - params["entropy_weight"] * entropy
        self._optimizer.zero_grad()
        loss.backward()

        seen = self._layer_norms() if watched else {}
        for group in self._optimizer.param_groups:
            norm = nn.utils.clip_grad_norm_(group["params"], params["max_grad_norm"], foreach=True)
            seen[f"grad/{group['name']}"] = norm
            seen[f"grad_clipped/{group['name']}"] = norm.clamp(max=params["max_grad_norm"])
        self._optimizer.step()
        if watched:
            seen |= {
                "loss/actor": actor,
                "loss/critic": critic,
                "loss/total": loss,
                "loss/negative_log_probability": -log_probs.mean(),
                "train/ratio": ratios.mean(),
                "train/approximate_kl": (ratios - 1 - log_ratios).mean(),
                "train/entropy": entropy,
                "train/critic_output": values.mean(),
                "train/target_return": rollout.targets.mean(),
            }
            for name, value in seen.items():
                self._tally[name].append(value.detach())

    def _layer_norms(self) -> dict[str, Tensor]:
        layers = defaultdict(list)
        for name, weight in self.policy.named_parameters():
            if weight.grad is not None:
                layers[name.rpartition(".")[0] or name].append(weight.grad.flatten())
        return {f"grad_layer/{name}": torch.cat(parts).norm() for name, parts in layers.items()}

    def diagnostics(self) -> dict[str, Any]:
        """Means since the last call. Losses and gradients are those of each update's last epoch."""
        tally, self._tally = self._tally, defaultdict(list)
        whole = {
            "train/values": tally.pop("train/values")[0].cpu().numpy(),
            "train/largest_reward": float(max(tally.pop("train/largest_reward"))),
        }
        return {name: float(sum(seen) / len(seen)) for name, seen in tally.items()} | whole

    def weights(self) -> State:
        return deep.snapshot({"policy": self.policy, "standardizer": self.standardizer})

    def state(self) -> State:
        return {**deep.snapshot(self._parts()), "updates": self.updates}

    def load(self, state: State) -> None:
        deep.restore(self._parts(), state)
        self.updates = state["updates"]

    def _parts(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "standardizer": self.standardizer,
            "optimizer": self._optimizer,
            "generator": self._generator,
        }

    def _values(self, observations: NDArray[Any]) -> NDArray[Any]:
        _, values = self.policy(self.standardizer(self._tensor(observations)))
        return np.asarray(values.cpu())

    def _tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.tensor(array, dtype=torch.float32, device=self.device)
