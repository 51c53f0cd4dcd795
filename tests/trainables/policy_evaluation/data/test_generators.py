import itertools

import gymnasium
import numpy as np
import pytest

from tests.trainables.policy_evaluation.data.examples import assert_means, naive_means, spelled_out
from trainables import SettingError
from trainables.policy_evaluation.data import sources
from trainables.policy_evaluation.data.options import DATA
from trainables.policy_evaluation.data.random_mdp import RandomMDP


def generate(generator, **options):
    return sources.generate(DATA.resolve({"generator": generator, **options}))


def test_the_default_is_the_published_problem():
    data = DATA.load(None)
    assert (data.train.features.shape, len(data.train), data.gamma) == ((400, 201), 20_000, 0.95)
    assert (data.train.features[:, -1] == 1).all()
    assert np.flatnonzero(data.train.restarts).tolist() == list(range(0, 20_000, 2_000))
    assert data.moments.mspbe(np.zeros((1, 201))) == pytest.approx([0.45], abs=0.05)
    assert data.validation is None
    assert "validation_transitions" in data.unavailable["val_mspbe"]


def test_the_walk_follows_the_mdp():
    options = DATA.resolve({"states": 6, "actions": 2, "branching": 3, "smoothing": 0.05})
    mdp = RandomMDP(options, np.random.default_rng(0))
    walked, actions = mdp.walk(100_000, np.random.default_rng(1), lambda count: None)
    expected = np.zeros((6, 2, 6))
    for s, a in np.ndindex(6, 2):
        assert len(set(mdp.targets[s, a, :3])) == 3
        weights = mdp.chances[s, a, :3]
        expected[s, a, mdp.targets[s, a, :3]] = weights / weights.sum()
        expected[s, a] = mdp.chances[s, a].sum() * (expected[s, a] + 0.05) / (1 + 6 * 0.05)
    counts = np.zeros((6, 2, 6))
    np.add.at(counts, (walked.states, actions, walked.next_states), 1)
    np.testing.assert_allclose(counts / counts.sum((1, 2), keepdims=True), expected, atol=0.012)
    assert ((walked.states[1:] == walked.next_states[:-1]) | walked.restarts[1:]).all()
    assert len(np.unique(walked.rewards)) == np.count_nonzero(counts)


def test_rewards_are_uniform():
    mdp = RandomMDP(DATA.resolve({"reward_min": 2}), np.random.default_rng(0))
    rewards = mdp.rewards(np.arange(50_000))
    np.testing.assert_allclose(np.sort(rewards), np.linspace(2, 10, 50_000), atol=0.06)
    assert abs(np.corrcoef(rewards[1:], rewards[:-1])[0, 1]) < 0.02


@pytest.mark.parametrize("generator", DATA.generators)
def test_training_data_depend_on_the_seed_but_not_on_what_is_held_out(generator):
    plain = generate(generator, transitions=60)
    split = generate(generator, transitions=60, validation_transitions=60)
    other = generate(generator, transitions=60, seed=1)
    for alone, beside in zip(spelled_out(plain.train), spelled_out(split.train), strict=True):
        np.testing.assert_array_equal(alone, beside)
    for different in (other.train, split.held_out):
        assert not np.array_equal(spelled_out(plain.train)[0], spelled_out(different)[0])


def test_validation_moments_are_those_of_the_held_out_transitions():
    options = {"transitions": 50, "validation_transitions": 70, "features": 3}
    held_out, data = generate("random_mdp", **options).held_out, DATA.load(options)
    assert (len(held_out), data.unavailable) == (70, {})
    assert_means(data.validation, naive_means(*spelled_out(held_out), 0.95))


def mountain_car(o):
    return (o - [-1.2, -0.07]) / [1.8, 0.14]


def acrobot(o):
    return (o[[0, 2, 4, 5]] / [1, 1, 4 * np.pi, 9 * np.pi] + 1) / 2


@pytest.mark.parametrize(
    ("name", "scaled", "axes", "sigma", "gamma", "n"),
    [
        ("MountainCar-v0", mountain_car, [np.linspace(0, 1, 10)] * 2, 0.01, 0.99, 210),
        ("Acrobot-v1", acrobot, [[0, 0.5, 1]] * 4, 0.1, 0.9, 40),
        ("CartPole-v1", np.asarray, [[-0.1, 0, 0.1], [-1, 0, 1]] * 2, 0.5, 0.99, 100),
    ],
)
def test_a_task_replays_in_gymnasium(name, scaled, axes, sigma, gamma, n):
    recording, env = generate(name, transitions=n), gymnasium.make(name)
    centres, rng = np.array(list(itertools.product(*axes))), np.random.default_rng(0).spawn(2)[0]

    def act(observation):
        action, phi = rng.integers(env.action_space.n), np.zeros((env.action_space.n, len(centres)))
        phi[action] = np.exp(-((scaled(observation) - centres) ** 2).sum(axis=1) / sigma)
        return action, phi.ravel() / phi.sum()

    ended, rows = True, []
    for _ in range(n):
        restart = ended
        if restart:
            action, phi = act(env.reset(seed=int(rng.integers(1 << 63)))[0])
        observation, reward, terminated, truncated, _ = env.step(action)
        action, next_phi = (None, 0 * phi) if terminated else act(observation)
        rows.append((phi, next_phi, -terminated if "Cart" in name else reward, restart))
        phi, ended = next_phi, terminated or truncated
    actual = (*spelled_out(recording.train), recording.train.restarts)
    for column, expected in zip(actual, zip(*rows, strict=True), strict=True):
        np.testing.assert_allclose(column, expected, atol=1e-6)
    assert recording.gamma == gamma


@pytest.mark.parametrize("name", ["MountainCar", "mountaincar", "mountain_car", "MountainCar-v0"])
def test_a_generator_answers_to_any_spelling(name):
    assert generate(name, transitions=2).train.features.shape[1] == 300


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generator": "MountinCar"}, "Did you mean MountainCar"),
        ({"states": 3}, "branching: must be at most states"),
        ({"states": 10**6}, "states × actions × branching is over"),
        ({"reward_min": 11}, "reward_min: must be at most reward_max"),
        ({"transitions": 10**9}, "transitions: must be"),
        ({"generator": "Acrobot", "grid": 10}, "grid: gives 30,000 features"),
        ({"generator": "MountainCar", "transitions": 10**7}, "at most 3,333,333"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(SettingError, match=message):
        DATA.load(options)
