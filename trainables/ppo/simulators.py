"""Many simulators of one task, any of which can be stepped or started again in one call."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import gymnasium
import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.intp]
Transition = tuple[NDArray[np.float32], NDArray[Any], NDArray[np.bool_], NDArray[np.bool_]]
"""Observations, rewards, and which episodes have terminated and which have been truncated."""


class Simulators(Protocol):
    def reset(self, which: Indices, seeds: Sequence[int]) -> NDArray[np.float32]: ...

    def step(self, which: Indices, actions: NDArray[Any]) -> Transition: ...

    def keep(self, which: Indices) -> None:
        """Go on with these only, and close the others."""


class GymSimulators:
    """Any of Gymnasium's environments, one after another."""

    def __init__(self, make: Callable[[], gymnasium.Env[Any, Any]], count: int) -> None:
        self._each = [make() for _ in range(count)]

    def reset(self, which: Indices, seeds: Sequence[int]) -> NDArray[np.float32]:
        pairs = zip(which.tolist(), seeds, strict=True)
        return np.array([self._each[at].reset(seed=seed)[0] for at, seed in pairs], np.float32)

    def step(self, which: Indices, actions: NDArray[Any]) -> Transition:
        pairs = zip(which.tolist(), actions, strict=True)
        steps = [self._each[at].step(action) for at, action in pairs]
        observations, rewards, terminated, truncated, _ = zip(*steps, strict=True)
        return (
            np.array(observations, np.float32),
            np.array(rewards, float).reshape(len(steps)),
            np.array(terminated, bool),
            np.array(truncated, bool),
        )

    def keep(self, which: Indices) -> None:
        for at in np.setdiff1d(np.arange(len(self._each)), which):
            self._each[at].close()
        self._each = [self._each[at] for at in which]


class _ArraySimulators:
    """Simulators whose states are the columns of one array, which start uniformly in ±`spans`."""

    spans: tuple[float, ...]

    def __init__(self, count: int, max_steps: int) -> None:
        self._states = np.zeros((len(self.spans), count))
        self._ages = np.zeros(count, np.int64)
        self._max_steps = max_steps

    def reset(self, which: Indices, seeds: Sequence[int]) -> NDArray[np.float32]:
        states = np.array([_first_state(seed, self.spans) for seed in seeds]).T
        self._states[:, which], self._ages[which] = states, 0
        return self._observe(states)

    def step(self, which: Indices, actions: NDArray[Any]) -> Transition:
        index = slice(None) if len(which) == len(self._ages) else which
        states, rewards, terminated = self._advance(self._states[:, index], actions)
        self._states[:, index] = states
        self._ages[index] += 1
        return self._observe(states), rewards, terminated, self._ages[index] >= self._max_steps

    def keep(self, which: Indices) -> None:
        self._states, self._ages = self._states[:, which], self._ages[which]

    def _observe(self, states: NDArray[Any]) -> NDArray[np.float32]:
        return states.T.astype(np.float32, order="C")

    def _advance(self, states: NDArray[Any], actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        """The next states, the rewards, and which episodes have terminated."""
        raise NotImplementedError


@functools.lru_cache(maxsize=4096)
def _first_state(seed: int, spans: tuple[float, ...]) -> NDArray[np.float64]:
    """An episode's first state. It is cached, since the members of a cohort use the same seeds."""
    return (2 * np.random.default_rng(seed).random(len(spans)) - 1) * spans


class CartPoles(_ArraySimulators):
    """Barto, Sutton and Anderson's cart and pole (1983), with Gymnasium's constants."""

    spans = (0.05,) * 4

    def _advance(self, states: NDArray[Any], actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        gravity, mass, pole_mass, half_length, seconds = 9.8, 1.1, 0.1, 0.5, 0.02
        _, speed, angle, spin = states
        sine, cosine = np.sin(angle), np.cos(angle)
        push = (20.0 * actions - 10 + pole_mass * half_length * spin * spin * sine) / mass
        inertia = half_length * (4 / 3 - pole_mass / mass * cosine * cosine)
        turning = (gravity * sine - cosine * push) / inertia
        acceleration = push - pole_mass * half_length / mass * turning * cosine
        states = states + seconds * np.array([speed, acceleration, spin, turning])
        fallen = (np.abs(states[0]) > 2.4) | (np.abs(states[2]) > math.radians(12))
        return states, np.ones(len(fallen)), fallen


class Pendulums(_ArraySimulators):
    """A rod of unit mass and length that must be swung upright, with Gymnasium's constants."""

    spans = (math.pi, 1.0)

    def _observe(self, states: NDArray[Any]) -> NDArray[np.float32]:
        angle, spin = states
        return super()._observe(np.array([np.cos(angle), np.sin(angle), spin]))

    def _advance(self, states: NDArray[Any], actions: NDArray[Any]) -> tuple[NDArray[Any], ...]:
        gravity, seconds = 10.0, 0.05
        (angle, spin), torque = states, actions[:, 0]
        from_upright = (angle + math.pi) % math.tau - math.pi
        costs = from_upright**2 + 0.1 * spin**2 + 0.001 * torque**2
        spin = (spin + (1.5 * gravity * np.sin(angle) + 3 * torque) * seconds).clip(-8, 8)
        return np.array([angle + spin * seconds, spin]), -costs, np.zeros(len(costs), bool)


BATCHED: dict[str, Callable[[int, int], Simulators]] = {
    "gymnasium.envs.classic_control.cartpole:CartPoleEnv": CartPoles,
    "gymnasium.envs.classic_control.pendulum:PendulumEnv": Pendulums,
}
"""By entry point. Gymnasium's own batched CartPole cannot give each episode a seed of its own."""
