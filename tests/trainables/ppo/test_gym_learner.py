import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import trainables
from trainables import states
from trainables.ppo.gym_environments import Task
from trainables.ppo.learner import episode_returns

SPEC = trainables.spec("ppo")
BRIEF = {"environments": 4, "rollout_steps": 25, "updates": 1, "epochs": 1, "minibatches": 1}


def learner(env, params, **options):
    return SPEC.build([params], SPEC.data.load({"env": env, **options}), 0)


def test_it_learns_to_balance_the_pole():
    ppo = learner("CartPole-v1", {"lr": 3e-3, "updates": 4, "rollout_steps": 32}, max_steps=100)
    assert ppo.start()[0]["return"] < 70
    ppo.step()
    assert ppo.step()[0]["return"] > 90


def test_evaluation_gives_the_returns_of_plain_gymnasium_episodes():
    expected = []
    for seed in np.random.default_rng(0).integers(2**31, size=10).tolist():
        env, total, over = gymnasium.make("CartPole-v1"), 0, False
        observation, _ = env.reset(seed=seed)
        while not over:
            observation, reward, *ends, _ = env.step(int(observation[2] > 0))
            total, over = total + reward, any(ends)
        expected.append(total)
    task, seeds = SPEC.data.load(None), np.random.default_rng(0).integers(2**31, size=10)

    def act(seen, playing):
        """The member at position 3 always pushes left, and so stops playing first."""
        return (seen[..., 2] > 0) * (np.array(playing)[:, None] != 3)

    pushing_left, found = episode_returns(task, act, [3, 5], seeds)
    assert found.tolist() == expected
    assert pushing_left.max() < 12


def test_evaluation_is_deterministic_and_changes_nothing():
    ppo = learner("Pendulum-v1", {**BRIEF, "test_episodes": 10}, max_steps=5)
    reported, before = ppo.step()[0], states.to_bytes(ppo.state(0))
    assert ppo.start()[0]["return"] == reported["return"] != ppo.test(0)["return"]
    after = dict(states.named_arrays(ppo.state(0)))
    for name, array in states.named_arrays(states.from_bytes(before)):
        assert np.array_equal(array, after[name]), name
    assert after["agent.standardizer.count"] == 100


@pytest.mark.parametrize("env", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_episodes_of_different_ages_go_on_after_a_load(env):
    first, second = (learner(env, BRIEF, max_steps=30) for _ in range(2))
    first.step()
    second.load([states.from_bytes(states.to_bytes(first.state(0)))])
    expected, found = first.step()[0], second.step()[0]
    assert np.array_equal(found.pop("train/values"), expected.pop("train/values"))
    assert found == expected


def test_actions_are_put_into_the_environments_own_range():
    box = spaces.Box(np.float32([0, -np.inf]), np.float32([10, np.inf]))
    found = Task("", 1, 1, box).translated(np.array([[0, 3], [-1, -3], [2, 0]]))
    assert found.tolist() == [[5, 3], [0, -3], [10, 0]]
    assert Task("", 1, 1, spaces.Discrete(3, start=-1)).translated(np.array([0])) == [-1]


@pytest.mark.parametrize(
    ("env", "cause"), [("CartPol-v1", "Did you mean.*CartPole"), ("absent:Env-v0", "absent")]
)
def test_an_unknown_environment_is_explained(env, cause):
    with pytest.raises(trainables.DataError, match=cause):
        SPEC.data.load({"env": env})
