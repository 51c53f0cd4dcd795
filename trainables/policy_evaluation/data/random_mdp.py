"""A random MDP with random features, walked under a fixed random policy."""

from bisect import bisect

import numpy as np
from numpy.typing import NDArray

from trainables.errors import SettingError
from trainables.learner import Params
from trainables.policy_evaluation.data.dataset import Floats, Progress, Recording, Transitions
from trainables.policy_evaluation.data.options import MAX_TABLE_VALUES

MAX_OUTCOMES = 5_000_000
_STEPS_AT_ONCE = 1 << 16
_ANYWHERE = -1


def feature_count(options: Params) -> int:
    return int(options["features"] + options["constant_feature"])


def generate(options: Params, progress: Progress) -> Recording:
    _check(options)
    model, training, validation = np.random.default_rng(options["seed"]).spawn(3)
    mdp = RandomMDP(options, model)
    train, actions = mdp.walk(options["transitions"], training, progress)
    held_out, more = mdp.walk(options["validation_transitions"], validation, progress)
    return Recording(train, options["gamma"], held_out or None, actions=np.append(actions, more))


def _check(options: Params) -> None:
    states, branching = options["states"], options["branching"]
    if branching > states:
        raise SettingError("branching", f"must be at most states ({states}), not {branching}.")
    if states * options["actions"] * branching > MAX_OUTCOMES:
        raise SettingError("states", f"states × actions × branching is over {MAX_OUTCOMES:,}.")
    if states * options["features"] > MAX_TABLE_VALUES:
        raise SettingError("features", f"states × features is over {MAX_TABLE_VALUES:,}.")
    if options["reward_min"] > options["reward_max"]:
        raise SettingError("reward_min", f"must be at most reward_max ({options['reward_max']:g}).")


class RandomMDP:
    """Each state and action has `branching` outcomes, and one more that leads anywhere.

    That last one stands for `smoothing` on every state, so no table has states² entries.
    """

    def __init__(self, options: Params, rng: np.random.Generator) -> None:
        states, actions, branching = (options[key] for key in ("states", "actions", "branching"))
        self.options = options
        policy = _weights(rng, (states, actions))
        spread = np.full((states, actions, 1), options["smoothing"] * states)
        dynamics = np.dstack([_weights(rng, (states, actions, branching)), spread]) / (1 + spread)
        self.chances = policy[..., None] * dynamics
        self.targets = np.full(self.chances.shape, _ANYWHERE)
        for branch in range(branching):  # Floyd's sampling without replacement
            top = states - branching + branch
            drawn = rng.integers(top + 1, size=(states, actions))
            taken = (self.targets[..., :branch] == drawn[..., None]).any(axis=-1)
            self.targets[..., branch] = np.where(taken, top, drawn)
        self._reward_key = rng.integers(1 << 63, dtype=np.uint64)
        self.features = rng.random((states, feature_count(options)))
        self.features[:, options["features"] :] = 1

    def rewards(self, triples: NDArray[np.int64]) -> Floats:
        """The fixed reward of each numbered (s, a, s'), from the SplitMix64 hash of its number."""
        z = self._reward_key + triples.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
        low, high = self.options["reward_min"], self.options["reward_max"]
        rewards: Floats = low + (high - low) * ((z ^ (z >> 31)) / 2.0**64)
        return rewards

    def walk(
        self, n: int, rng: np.random.Generator, progress: Progress
    ) -> tuple[Transitions, NDArray[np.int16]]:
        """`n` transitions and their actions. An episode starts in a uniformly drawn state."""
        size, action_count, branches = self.chances.shape
        width = action_count * branches
        cumulative = self.chances.reshape(size, width).cumsum(axis=1).ravel().tolist()
        targets = self.targets.ravel().tolist()
        states, next_states = np.empty(n, np.int32), np.empty(n, np.int32)
        actions, rewards, restarts = np.empty(n, np.int16), np.empty(n), np.zeros(n, bool)
        restarts[:: self.options["episode_length"]] = True
        state = 0
        for first in range(0, n, _STEPS_AT_ONCE):
            part = slice(first, min(first + _STEPS_AT_ONCE, n))
            draws = rng.random((part.stop - first, 3))
            jumps, starts = (draws[:, 1:].T * size).astype(int)
            starts[~restarts[part]] = -1
            outcomes = []
            # Each step needs the last, so NumPy cannot help, and Numba takes longer to start.
            steps = zip(draws[:, 0].tolist(), jumps.tolist(), starts.tolist(), strict=True)
            for draw, jump, start in steps:
                row = (state if start < 0 else start) * width
                outcome = bisect(cumulative, draw, row, row + width - 1)
                outcomes.append(outcome)
                state = targets[outcome]
                if state == _ANYWHERE:
                    state = jump
            chosen = np.array(outcomes)
            pairs, reached = chosen // branches, self.targets.ravel()[chosen]
            states[part], actions[part] = np.divmod(pairs, action_count)
            next_states[part] = np.where(reached == _ANYWHERE, jumps, reached)
            rewards[part] = self.rewards(pairs * size + next_states[part])
            progress(len(chosen))
        return Transitions(self.features, states, next_states, rewards, restarts), actions


def _weights(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    """Uniform weights, normalised along the last axis."""
    weights = rng.random(shape)
    normalised: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return normalised
