"""Gymnasium's classic tasks under a uniformly random policy, with Gaussian bumps as features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trainables.errors import SettingError
from trainables.learner import Params
from trainables.policy_evaluation.data.dataset import (
    Floats,
    Progress,
    Recording,
    Transitions,
    blocks,
)
from trainables.policy_evaluation.data.options import MAX_FEATURES, MAX_TABLE_VALUES, plain_name


@dataclass(frozen=True)
class _Task:
    id: str
    actions: int
    used: list[int]
    """Which entries of the observation make up x."""
    spans: tuple[float, ...] | None = None
    """The centres lie within ± these and x is unscaled; None scales x to [0, 1]."""
    punish_failure: bool = False
    """The reward is −1 on termination and otherwise 0, not Gymnasium's."""


_TASKS = {
    "mountaincar": _Task("MountainCar-v0", 3, [0, 1]),
    "cartpole": _Task("CartPole-v1", 2, [0, 1, 2, 3], (0.1, 1, 0.1, 1), punish_failure=True),
    "acrobot": _Task("Acrobot-v1", 3, [0, 2, 4, 5]),
}


def feature_count(options: Params) -> int:
    task = _TASKS[plain_name(options["generator"])]
    return int(task.actions * options["grid"] ** len(task.used))


def generate(options: Params, progress: Progress) -> Recording:
    import gymnasium

    _check(options)
    task, n = _TASKS[plain_name(options["generator"])], options["transitions"]
    training, validation = np.random.default_rng(options["seed"]).spawn(2)
    with gymnasium.make(task.id, disable_env_checker=True) as env:
        walk = _Walk(env, task)
        walk.extend(n, training, progress)
        walk.extend(options["validation_transitions"], validation, progress)
    states, next_states, rewards, restarts = zip(*walk.steps, strict=True)
    whole = Transitions(
        _table(walk, options),
        np.array(states, np.int32),
        np.array(next_states, np.int32),
        np.array(rewards, float),
        np.array(restarts),
    )
    actions = np.array(walk.actions, np.int16)[whole.states - 1]
    return Recording(whole[:n], options["gamma"], whole[n:] or None, actions=actions)


def _check(options: Params) -> None:
    d = feature_count(options)
    if d > MAX_FEATURES:
        raise SettingError("grid", f"gives {d:,} features, over the limit of {MAX_FEATURES:,}.")
    if (options["transitions"] + options["validation_transitions"]) * d > MAX_TABLE_VALUES:
        most = f"at most {MAX_TABLE_VALUES // d:,} with {d} features"
        raise SettingError("transitions", f"must be {most}, held-out ones included.")


def _table(walk: "_Walk", options: Params) -> Floats:
    """A row of zeros, then the bumps of each observation in the block of its action."""
    task, space, d = walk.task, walk.env.observation_space, feature_count(options)
    points = np.array(walk.observations, float)[:, task.used]
    if task.spans is None:
        points = (points - space.low[task.used]) / (space.high - space.low)[task.used]
        centres = np.tile(np.linspace(0, 1, options["grid"]), (len(task.used), 1))
    else:
        centres = np.outer(task.spans, np.linspace(-1, 1, options["grid"]))
    table = np.zeros((1 + len(points), task.actions, d // task.actions))
    for block in blocks(len(points), d):
        rows = 1 + np.arange(block.start, block.stop)
        table[rows, walk.actions[block]] = _bumps(points[block], centres, options["sigma"])
    return table.reshape(-1, d)


def _bumps(points: Floats, centres: Floats, sigma: float) -> Floats:
    """exp(−‖x − c‖²/σ) for each c on the grid with axes `centres`, normalised to sum to 1."""
    # The bump is a product over dimensions. The shift keeps a far point from giving 0/0.
    exponents = -((points[:, :, None] - centres) ** 2) / sigma
    factors = np.exp(exponents - exponents.max(axis=2, keepdims=True))
    factors /= factors.sum(axis=2, keepdims=True)
    product: Floats = factors[:, 0]
    for axis in range(1, len(centres)):
        product = (product[:, :, None] * factors[:, axis, None, :]).reshape(len(points), -1)
    return product


class _Walk:
    """Episodes. Each observation with its action is a row of the table; row 0 is all zeros."""

    def __init__(self, env: Any, task: _Task) -> None:
        self.env, self.task = env, task
        self.observations: list[Any] = []
        self.actions: list[int] = []
        self.steps: list[tuple[int, int, float, bool]] = []
        """(state, next state, reward, restart)"""

    def extend(self, count: int, rng: np.random.Generator, progress: Progress) -> None:
        """Add `count` transitions, from the start of a new episode."""
        ended = True
        for _ in range(count):
            restart = ended
            if restart:
                self._visit(self.env.reset(seed=int(rng.integers(1 << 63)))[0], rng)
            state = len(self.actions)
            observation, reward, terminated, truncated, _ = self.env.step(self.actions[-1])
            if not terminated:
                self._visit(observation, rng)
            if self.task.punish_failure:
                reward = -1.0 if terminated else 0.0
            self.steps.append((state, 0 if terminated else state + 1, reward, restart))
            ended = bool(terminated or truncated)
            progress(1)

    def _visit(self, observation: Any, rng: np.random.Generator) -> None:
        self.observations.append(observation)
        self.actions.append(int(rng.integers(self.task.actions)))
