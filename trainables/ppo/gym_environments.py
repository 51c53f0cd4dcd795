"""Each member's Gymnasium environments, which start again when their episodes end."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FlattenObservation
from numpy.typing import NDArray

from trainables.errors import DataError
from trainables.forks import size_mismatch
from trainables.learner import State
from trainables.ppo.environments import Outcome
from trainables.ppo.simulators import BATCHED, GymSimulators, Simulators
from trainables.stacked import Part

_STEPS_WITHOUT_A_LIMIT = 1000


@dataclass(frozen=True)
class Task:
    env: str
    max_steps: int
    observation_size: int
    action_space: "spaces.Discrete[Any] | spaces.Box"  # In Gymnasium 1.1 it is not generic.
    batched_entry_point: str | None = None
    """Its key in `simulators.BATCHED`, if one of those behaves just as the environment does."""

    @property
    def is_batched(self) -> bool:
        return self.batched_entry_point is not None

    def simulators(self, count: int) -> Simulators:
        if self.batched_entry_point is None:
            return GymSimulators(self.make, count)
        return BATCHED[self.batched_entry_point](count, self.max_steps)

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
    plain = made.spec and not made.spec.kwargs and not made.spec.additional_wrappers
    entry_point = str(made.spec.entry_point) if made.spec and plain else None
    return Task(
        name,
        limit or _STEPS_WITHOUT_A_LIMIT,
        spaces.flatdim(observations),
        actions,
        entry_point if entry_point in BATCHED else None,
    )


class GymEnvironments(Part):
    """`count` environments for each of `rngs`, which draws a seed for each of their episodes.

    A simulator cannot be saved without pickling it, so the state holds each running episode's seed
    and actions, and `load` plays them again.
    """

    def __init__(self, task: Task, count: int, rngs: Sequence[np.random.Generator]) -> None:
        self.live: NDArray[Any] = np.ones((len(rngs), count), bool)
        self._task = task
        self._rngs = list(rngs)
        self._simulators = task.simulators(self.live.size)
        self._seeds: NDArray[Any] = np.zeros(self.live.shape, np.int64)
        self._ages: NDArray[Any] = np.zeros(self.live.shape, np.int64)
        self._actions: list[NDArray[Any]] = []
        self._observations: NDArray[Any] = np.zeros(
            (*self.live.shape, task.observation_size), np.float32
        )
        self._restart(self.live)

    def observe(self) -> NDArray[Any]:
        return self._observations

    def step(self, actions: NDArray[Any]) -> Outcome:
        actions = self._task.translated(actions.reshape(-1, *actions.shape[2:]))
        transition = self._simulators.step(np.arange(self.live.size), actions)
        self._observations, rewards, terminated, truncated = map(self._by_member, transition)
        self._ages += 1
        self._actions.append(self._by_member(actions))
        ended, cut = terminated | truncated, truncated & ~terminated
        outcome = Outcome(rewards, ended, (cut, self._observations.copy()) if cut.any() else None)
        if ended.any():
            self._restart(ended)
        return outcome

    def _by_member(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(self.live.shape + array.shape[1:])

    def _restart(self, which: NDArray[np.bool_]) -> None:
        seeds = [int(self._rngs[member].integers(2**31)) for member in which.nonzero()[0].tolist()]
        self._seeds[which], self._ages[which] = seeds, 0
        del self._actions[: len(self._actions) - self._ages.max()]
        self._observations[which] = self._simulators.reset(np.flatnonzero(which), seeds)

    def keep(self, positions: Sequence[int]) -> None:
        kept = list(positions)
        self._simulators.keep(self._by_member(np.arange(self.live.size))[kept].ravel())
        self._rngs = [self._rngs[position] for position in kept]
        self._actions = [actions[kept] for actions in self._actions]
        self.live, self._seeds, self._ages, self._observations = (
            array[kept] for array in (self.live, self._seeds, self._ages, self._observations)
        )

    def state(self, position: int) -> State:
        recent = self._actions[len(self._actions) - self._ages[position].max() :]
        return {
            "rng": self._rngs[position].bit_generator.state,
            "seeds": self._seeds[position].copy(),
            "ages": self._ages[position].copy(),
            "actions": np.array([actions[position] for actions in recent]),
            "observations": self._observations[position].copy(),
        }

    def load(self, states: Sequence[State]) -> None:
        if any(len(state["seeds"]) != self.live.shape[1] for state in states):
            raise size_mismatch("environments")
        for rng, state in zip(self._rngs, states, strict=True):
            rng.bit_generator.state = state["rng"]
        self._seeds, self._ages, self._observations = (
            np.array([state[name] for state in states])
            for name in ("seeds", "ages", "observations")
        )
        space, longest = self._task.action_space, self._ages.max()
        actions = np.zeros((longest, *self.live.shape, *(space.shape or ())), space.dtype)
        for position, state in enumerate(states):
            if len(own := state["actions"]):
                actions[-len(own) :, position] = own
        self._actions = list(actions)
        self._simulators.reset(np.arange(self.live.size), self._seeds.ravel().tolist())
        for ago, taken in zip(range(longest, 0, -1), actions, strict=True):
            begun = self._ages >= ago
            self._simulators.step(np.flatnonzero(begun), taken[begun])

    def close(self) -> None:
        self._simulators.keep(np.arange(0))
