"""PPO on a Gymnasium environment."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from numpy.typing import NDArray
from torch import Tensor, nn

from trainables import deep
from trainables.learner import Learner, Metrics, Params, State
from trainables.ppo.agent import Agent, Outcome
from trainables.ppo.distributions import Choice, Distribution, Gaussian
from trainables.ppo.gym_environments import GymEnvironments, Task
from trainables.ppo.networks import Policy, Standardizer, mlp, orthogonal


class ActorCritic(Policy):
    """Two separate tanh networks. Continuous actions have one learned deviation each."""

    def __init__(self, task: Task, hidden: int) -> None:
        super().__init__()
        body = (task.observation_size, hidden, hidden)
        outputs = spaces.flatdim(task.action_space)
        self.actor = orthogonal(mlp(*body, outputs, activation=nn.Tanh), 0.01)
        self.critic = orthogonal(mlp(*body, 1, activation=nn.Tanh), 1.0)
        continuous = isinstance(task.action_space, spaces.Box)
        self.log_deviation = nn.Parameter(torch.zeros(outputs)) if continuous else None

    def forward(self, observations: Tensor) -> tuple[Distribution, Tensor]:
        outputs, values = self.actor(observations), self.critic(observations)[:, 0]
        if self.log_deviation is None:
            return Choice(outputs), values
        return Gaussian(outputs, self.log_deviation.exp()), values


class ScaledRewards:
    """Divides rewards by the deviation of the discounted return, so that values are near 1."""

    def __init__(self, environments: GymEnvironments, gamma: float) -> None:
        self.live = environments.live
        self.returns = np.zeros(len(self.live), np.float32)
        self.moments = Standardizer(1)
        self._environments = environments
        self._gamma = gamma

    def observe(self) -> NDArray[Any]:
        return self._environments.observe()

    def step(self, actions: NDArray[Any]) -> Outcome:
        outcome = self._environments.step(actions)
        returns = (self._gamma * self.returns + outcome.rewards).astype(np.float32)
        self.moments.update(torch.from_numpy(returns)[:, None])
        self.returns = returns * ~outcome.ended
        scaled = outcome.rewards / self.moments.deviation().item()
        return outcome._replace(rewards=scaled.clip(-10, 10))


def episode_returns(
    task: Task, act: Callable[[NDArray[Any]], NDArray[Any]], episodes: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """The return of the first episode of each of `episodes` fresh environments.

    The first to finish among restarting environments would be a sample of the short ones.
    """
    returns, running = np.zeros(episodes), np.ones(episodes, bool)
    with closing(GymEnvironments(task, episodes, rng)) as environments:
        while running.any():
            outcome = environments.step(act(environments.observe()))
            returns[running] += outcome.rewards[running]
            running &= ~outcome.ended
    return returns


class GymPPO(Learner):
    """A pass is `updates` rollouts, each followed by an update, and then an evaluation."""

    def __init__(self, params: Params, data: Task, seed: int, device: str) -> None:
        super().__init__(params, data, seed, device)
        with deep.seeded(seed):
            policy = ActorCritic(data, params["hidden"])
        standardized = data.observation_size if params["normalize_observations"] else 0
        self.agent = Agent(policy, params, seed, device, standardized)
        self.environments = GymEnvironments(data, params["environments"], self._rng("train"))
        self.scaled = ScaledRewards(self.environments, params["gamma"])
        self.steps = 0

    def start(self) -> Metrics:
        return self._evaluate("validation")

    def step(self) -> Metrics:
        params = self.params
        environments = self.scaled if params["normalize_rewards"] else self.environments
        for _ in range(params["updates"]):
            self.agent.update(self.agent.collect(environments, params["rollout_steps"]))
        self.steps += self._steps_in(params["updates"])
        return {**self._evaluate("validation"), "steps": self.steps, **self.agent.diagnostics()}

    def _steps_in(self, updates: int) -> int:
        return int(updates * self.params["rollout_steps"] * self.params["environments"])

    def test(self) -> Metrics:
        return self._evaluate("test")

    def _evaluate(self, split: str) -> Metrics:
        episodes = self.params[f"{split}_episodes"]
        returns = episode_returns(self.data, self.agent.act, episodes, self._rng(split))
        return {"return": float(returns.mean()), "worst_return": float(returns.min())}

    def _rng(self, split: str) -> np.random.Generator:
        return np.random.default_rng(deep.generator(self.seed, split).initial_seed())

    def weights(self) -> State:
        return self.agent.weights()

    def state(self) -> State:
        return {
            "agent": self.agent.state(),
            "environments": self.environments.state(),
            "steps": self.steps,
            "returns": self.scaled.returns.copy(),
            **deep.snapshot({"moments": self.scaled.moments}),
        }

    def load(self, state: State) -> None:
        self.agent.load(state["agent"])
        self.environments.load(state["environments"])
        self.steps = state.get("steps", self._steps_in(self.agent.updates))
        self.scaled.returns = state["returns"]
        deep.restore({"moments": self.scaled.moments}, state)

    def close(self) -> None:
        self.environments.close()
