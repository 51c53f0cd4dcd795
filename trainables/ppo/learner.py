"""PPO on a Gymnasium environment."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from trainables import seeding
from trainables.learner import Metrics, Params, State
from trainables.ppo.agent import Agent
from trainables.ppo.distributions import Choice, Distribution, Gaussian
from trainables.ppo.environments import Outcome
from trainables.ppo.gym_environments import GymEnvironments, Task
from trainables.ppo.networks import Policy, Standardizer, mlp, orthogonal
from trainables.stacked import PerMember, StackedCohort
from trainables.stacked.layers import TanhNetwork


class ActorCritic(Policy):
    """Two separate tanh networks. Continuous actions have one learned deviation each."""

    def __init__(self, task: Task, hidden: int) -> None:
        super().__init__()
        body = (task.observation_size, hidden, hidden)
        outputs = spaces.flatdim(task.action_space)
        self.actor = orthogonal(TanhNetwork(*mlp(*body, outputs, activation=nn.Tanh)), 0.01)
        self.critic = orthogonal(TanhNetwork(*mlp(*body, 1, activation=nn.Tanh)), 1.0)
        continuous = isinstance(task.action_space, spaces.Box)
        self.log_deviation = nn.Parameter(torch.zeros(outputs)) if continuous else None

    def forward(self, observations: Tensor) -> tuple[Distribution, Tensor]:
        outputs, values = self.actor(observations), self.critic(observations).squeeze(-1)
        if self.log_deviation is None:
            return Choice.from_logits(outputs), values
        return Gaussian(outputs, self.log_deviation.exp().unsqueeze(-2)), values


def episode_returns(
    task: Task,
    act: Callable[[NDArray[Any], list[int]], NDArray[Any]],
    members: Sequence[int],
    seeds: NDArray[np.int64],
) -> NDArray[np.float64]:
    """The return of one episode for each of `members` on each of `seeds`.

    `act` is given the observations of the members that are still playing, and their positions.
    """
    running = np.ones((len(members), len(seeds)), bool)
    returns, simulators = np.zeros(running.shape), task.simulators(running.size)
    try:
        first = simulators.reset(np.arange(running.size), seeds.tolist() * len(members))
        observations = first.reshape(*running.shape, -1)
        while (playing := running.any(1)).any():
            actions = act(observations[playing], np.array(members)[playing].tolist())
            actions = task.translated(actions[running[playing]])
            seen, rewards, terminated, cut = simulators.step(np.flatnonzero(running), actions)
            observations[running] = seen
            returns[running] += rewards
            running[running] = ~(terminated | cut)
    finally:
        simulators.keep(np.arange(0))
    return returns


class GymPPO(StackedCohort):
    """A pass is `updates` rollouts, each followed by an update, and then an evaluation."""

    def __init__(self, members: Sequence[Params], data: Task, seed: int, device: str) -> None:
        super().__init__(members, data, seed, device)
        shared, count = self.params.shared, len(members)
        policy = self.stack(lambda: ActorCritic(data, shared("hidden")))
        standardized = data.observation_size if shared("normalize_observations") else 0
        generators = self.generators("ppo")
        self.agent = Agent(policy, self.params, generators, self.divergence, standardized)
        rngs = [seeding.numpy_generator(seed, "train") for _ in members]
        self.environments = GymEnvironments(data, shared("environments"), rngs)
        self.returns = PerMember(np.zeros((count, shared("environments")), np.float32))
        self.moments = Standardizer(count, 1)
        self.steps = PerMember([0] * count)

    def start(self) -> list[Metrics]:
        return self.report(self._validate())

    def step(self) -> list[Metrics]:
        shared = self.params.shared
        scaled = ScaledRewards(self)
        for _ in range(shared("updates")):
            self.agent.update(self.agent.collect(scaled, shared("rollout_steps")))
            if self.divergence.all_diverged:
                return self.report()
        self.returns[:] = scaled.returns
        self.steps[:] = [steps + self._steps_in(shared("updates")) for steps in self.steps]
        return self.report(self._validate(), {"steps": self.steps}, self.agent.diagnostics())

    def _steps_in(self, updates: int) -> int:
        return int(updates * self.params.shared("rollout_steps") * self.environments.live.shape[1])

    def _validate(self) -> dict[str, NDArray[np.float64]]:
        episodes = self.params.shared("validation_episodes")
        return self._evaluate("validation", range(len(self.members)), episodes)

    def test(self, position: int) -> Metrics:
        scores = self._evaluate("test", [position], self.members[position]["test_episodes"])
        self.divergence.require_finite(position)
        return {name: values.item() for name, values in scores.items()}

    def _evaluate(
        self, split: str, members: Sequence[int], episodes: int
    ) -> dict[str, NDArray[np.float64]]:
        seeds = seeding.numpy_generator(self.seed, split).integers(2**31, size=episodes)
        returns = episode_returns(self.data, self.agent.act, members, seeds)
        return {"return": returns.mean(1), "worst_return": returns.min(1)}

    def weights(self, position: int) -> State:
        return self.agent.weights(position)

    def load(self, states: Sequence[State]) -> None:
        """Older checkpoints hold only the number of updates, from which the steps follow."""
        super().load([{"steps": self._steps_in(s["agent"]["updates"]), **s} for s in states])

    def close(self) -> None:
        self.environments.close()


class ScaledRewards:
    """Divides rewards by the deviation of the discounted return, so that values are near 1."""

    def __init__(self, cohort: GymPPO) -> None:
        self.live = cohort.environments.live
        self.returns = np.array(cohort.returns)
        self._environments, self._moments = cohort.environments, cohort.moments
        self._gamma = np.array(cohort.params.each("gamma"))[:, None]
        self._wanted = self.live & np.array(cohort.params.each("normalize_rewards"))[:, None]

    def observe(self) -> NDArray[Any]:
        return self._environments.observe()

    def step(self, actions: NDArray[Any]) -> Outcome:
        outcome = self._environments.step(actions)
        returns = (self._gamma * self.returns + outcome.rewards).astype(np.float32)
        self._moments.update(returns[..., None], self._wanted)
        self.returns = returns * (self._wanted & ~outcome.ended)
        scaled = (outcome.rewards / self._moments.deviation()).clip(-10, 10)
        return outcome._replace(rewards=np.where(self._wanted, scaled, outcome.rewards))
