"""The batched simulators against Gymnasium's own."""

import gymnasium
import numpy as np
import pytest

import trainables
from trainables.ppo.simulators import GymSimulators

DATA = trainables.spec("ppo").data


@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1"])
def test_a_batch_plays_the_episodes_that_gymnasium_does(env):
    task, rng = DATA.load({"env": env, "max_steps": 40}), np.random.default_rng(0)
    ours, theirs = task.simulators(8), GymSimulators(task.make, 8)
    assert not isinstance(ours, GymSimulators)
    ended, endings = np.arange(8), np.zeros(2, int)
    for _ in range(200):
        if len(ended):
            seeds = rng.integers(2**31, size=len(ended)).tolist()
            np.testing.assert_allclose(ours.reset(ended, seeds), theirs.reset(ended, seeds), 1e-6)
        which = np.sort(rng.permutation(8)[: rng.integers(6, 9)])
        drawn = rng.integers(2, size=(len(which), *task.action_space.shape))
        actions = task.translated(drawn if env == "CartPole-v1" else 1.5 * drawn - 0.3)
        expected = theirs.step(which, actions)
        for found, wanted in zip(ours.step(which, actions), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5)
        ended = which[expected[2] | expected[3]]
        endings += expected[2].sum(), expected[3].sum()
    assert (endings > 0).tolist() == [env == "CartPole-v1", True]


def test_an_environment_with_other_settings_is_left_to_gymnasium(monkeypatch):
    monkeypatch.setattr(gymnasium.spec("Pendulum-v1"), "kwargs", {"g": 1.6})
    assert not DATA.load({"env": "Pendulum-v1"}).is_batched
