"""A batch of Gymnasium environments, each starting again when its episode ends."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import FlattenObservation
from numpy.typing import NDArray

from trainables.errors import DataError
from trainables.forks import misfit
from trainables.learner import State
from trainables.ppo.agent import Outcome

_STEPS_WITHOUT_A_LIMIT = 1000


@dataclass(frozen=True)
class Task:
    env: str
    max_steps: int
    observation_size: int
    action_space: spaces.Discrete[Any] | spaces.Box

    def make(self) -> gymnasium.Env[Any, Any]:
        made = gymnasium.make(self.env, self.max_steps, disable_env_checker=True)
        vectors = made.observation_space.shape == (self.observation_size,)
        plain = vectors and isinstance(made.observation_space, spaces.Box)
        return made if plain else FlattenObservation(made)

    def translated(self, actions: NDArray[Any]) -> NDArray[Any]:
        """Choices count from 0, and [−1, 1] spans a number's range if both its ends are finite."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return np.asarray(actions + space.start)
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)
        spread = low + (actions.reshape(-1, *space.shape) + 1) / 2 * (high - low)
        return np.asarray(spread.clip(space.low, space.high), space.dtype)


def prepare(options: Mapping[str, Any]) -> Task:
    name = options["env"]
    try:
        made = gymnasium.make(name)
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise DataError(f"env: {name} cannot be made. {error}") from None
    made.close()
    actions, observations = made.action_space, made.observation_space
    if not isinstance(actions, spaces.Discrete | spaces.Box):
        raise DataError(f"env: {name} has the actions {actions}; ppo takes Discrete or Box.")
    if not observations.is_np_flattenable:
        raise DataError(f"env: the observations of {name} have no fixed size: {observations}.")
    limit = options["max_steps"] or (made.spec and made.spec.max_episode_steps)
    return Task(name, limit or _STEPS_WITHOUT_A_LIMIT, spaces.flatdim(observations), actions)


class GymEnvironments:
    """Every episode has a seed of its own, drawn from `rng`.

    A simulator cannot be saved without pickling it, so the state holds each running episode's seed
    and actions, and `load` plays them again.
    """

    def __init__(self, task: Task, count: int, rng: np.random.Generator) -> None:
        self.live = np.ones(count, bool)
        self._task = task
        self._rng = rng
        self._batch = SyncVectorEnv([task.make] * count, autoreset_mode=AutoresetMode.DISABLED)
        self._seeds = np.zeros(count, np.int64)
        self._ages = np.zeros(count, np.int64)
        self._actions: list[NDArray[Any]] = []
        self._observations: NDArray[Any]
        self._restart(self.live)

    def observe(self) -> NDArray[Any]:
        return self._observations

    def step(self, actions: NDArray[Any]) -> Outcome:
        actions = self._task.translated(actions)
        self._observations, rewards, terminated, truncated, _ = self._batch.step(actions)
        self._ages += 1
        self._actions.append(actions)
        ended, cut = terminated | truncated, truncated & ~terminated
        outcome = Outcome(rewards, ended, (cut, self._observations[cut]) if cut.any() else None)
        if ended.any():
            self._restart(ended)
        return outcome

    def _restart(self, which: NDArray[np.bool_]) -> None:
        self._seeds[which] = self._rng.integers(2**31, size=which.sum())
        self._ages[which] = 0
        del self._actions[: len(self._actions) - self._ages.max()]
        seeds: list[int | None] = [*self._seeds.tolist()]
        self._observations, _ = self._batch.reset(seed=seeds, options={"reset_mask": which})

    def state(self) -> State:
        return {
            "rng": self._rng.bit_generator.state,
            "seeds": self._seeds.copy(),
            "ages": self._ages.copy(),
            "actions": np.array(self._actions),
            "observations": self._observations.copy(),
        }

    def load(self, state: State) -> None:
        if len(state["seeds"]) != len(self.live):
            raise misfit("environments")
        self._rng.bit_generator.state = state["rng"]
        self._seeds, self._ages = state["seeds"].copy(), state["ages"].copy()
        self._actions = list(state["actions"])
        self._observations = state["observations"].copy()
        self._batch.reset(seed=self._seeds.tolist())
        for index, simulator in enumerate(self._batch.envs):
            for actions in self._actions[len(self._actions) - self._ages[index] :]:
                simulator.step(actions[index])

    def close(self) -> None:
        self._batch.close()
