"""The batched environment, pool and Retrace against one episode at a time in plain Python."""

import numpy as np
import pytest
import torch

from tests.trainables.costly_features import problems
from tests.trainables.costly_features.problems import FIRST_FEATURE, legal_actions, reward, state
from trainables import seeding
from trainables.costly_features.experience import Players, Pool, Steps
from trainables.costly_features.learner import DuelingNetwork
from trainables.costly_features.retrace import retrace
from trainables.stacked import Generators

EPSILON = 0.4


def network(seed):
    with seeding.seeded(seed):
        made = DuelingNetwork(12, 16, 9).requires_grad_(False)
    made.layers[0].weight *= 10
    made.advantage.bias[FIRST_FEATURE:] += 0.2  # Long episodes exercise the recursion.
    return made


def q_values(net, row, bought):
    return net(torch.from_numpy(state(row, bought))[None])[0].numpy()


def policy(net, row, bought, randomness):
    q, legal = q_values(net, row, bought), legal_actions(row, bought)
    best = max(legal, key=q.__getitem__)
    return {a: randomness / len(legal) + (1 - randomness) * (a == best) for a in legal}


def replayed():
    """Steps of the middle one of three members, without their padding."""
    environment = problems.environment()
    generators = Generators(seeding.generator(seed, "test") for seed in (1, 0, 2))
    players, pool, acting = Players(3, 16, environment), Pool(3, 40, environment), network(0)
    players.step(pool, generators, [0, 2])
    while pool.added.min() < 100:
        players.step(pool, generators, range(3), acting, torch.tensor([[1], [EPSILON], [0.1]]))
    steps = pool.sample(150, generators)
    assert not steps.counted[1].all()
    assert steps.last[~steps.counted].all()
    return environment, Steps(*(column[1][steps.counted[1]] for column in steps))


def episodes(steps):
    """Lists of (position, row, features bought before, action)."""
    found, episode, bought = [], [], set()
    for at, (row, action) in enumerate(
        zip(steps.rows.tolist(), steps.actions.tolist(), strict=True)
    ):
        episode.append((at, row, bought, action))
        bought = bought | {action - FIRST_FEATURE}
        if action < FIRST_FEATURE:
            found.append(episode)
            episode, bought = [], set()
    assert not episode
    return found


def test_replay_gives_whole_legal_episodes_with_their_states_rewards_and_probabilities():
    environment, steps = replayed()
    states = environment.observe(steps.rows, steps.bought)
    rewards = environment.rewards(steps.rows, steps.bought, steps.actions, problems.PRICE)
    endings = environment.ending_rewards(steps.rows, steps.bought, problems.PRICE)
    acting = network(0)
    assert problems.ASK in steps.actions
    assert 100 < len(steps.rows) < 200
    for episode in episodes(steps):
        assert len({row for _, row, _, _ in episode}) == 1
        for at, row, bought, action in episode:
            np.testing.assert_array_equal(states[at], state(row, bought))
            assert steps.last[at] == (action < FIRST_FEATURE)
            assert steps.mu[at] == pytest.approx(policy(acting, row, bought, EPSILON)[action])
            assert rewards[at] == pytest.approx(reward(row, bought, action))
            assert endings[at].tolist() == pytest.approx([reward(row, bought, a) for a in range(3)])


def test_a_random_player_takes_every_legal_action_equally_often():
    environment = problems.environment()
    players, pool = Players(1, 24_000, environment), Pool(1, 24_000, environment)
    players.step(pool, Generators.seeded(0, "test", 1), [0])
    going, ended = players.lengths[0] > 0, slice(int(pool.added))
    rows = torch.cat([players.rows[0, going], pool.rows[0, ended]])
    actions = torch.cat([players.actions[0, going, 0], pool.actions[0, ended, 0]])
    for row in range(12):
        taken, counts = actions[rows == row].unique(return_counts=True)
        assert taken.tolist() == legal_actions(row, set())
        assert (counts / counts.sum()).tolist() == pytest.approx(
            [1 / len(taken)] * len(taken), abs=0.035
        )


@pytest.mark.parametrize(("eta", "kappa"), [(0.0, 1.0), (0.5, 1.0), (0.3, 0.6), (0.3, 0.0)])
def test_retrace_equals_the_naive_recursion(eta, kappa):
    environment, steps = replayed()
    online, target = network(0), network(1)
    target.value.bias += 0.3  # Some targets must come out above the cap.
    states = environment.observe(steps.rows, steps.bought)
    found = retrace(
        steps,
        environment.rewards(steps.rows, steps.bought, steps.actions, problems.PRICE),
        environment.legal(steps.rows, steps.bought),
        online(states),
        target(states),
        eta,
        kappa,
    )

    def returns(episode):
        (_, row, bought, action), *rest = episode
        if not rest:
            return [reward(row, bought, action)]
        at, _, next_bought, next_action = rest[0]
        pi, q = policy(online, row, next_bought, eta), q_values(target, row, next_bought)
        w = kappa * min(1, pi[next_action] / steps.mu[at].item())
        later = returns(rest)
        expected = sum(p * q[a] for a, p in pi.items())
        return [reward(row, bought, action) + expected + w * (later[0] - q[next_action]), *later]

    naive = np.concatenate([returns(episode) for episode in episodes(steps)])
    assert max(map(len, episodes(steps))) > 4
    assert naive.max() > 0
    np.testing.assert_allclose(found, np.minimum(naive, 0), atol=1e-5)


def test_evaluation_equals_playing_each_row_alone():
    net, total, length = network(0), 0.0, 0
    for row in range(12):
        bought, action = set(), FIRST_FEATURE
        while action >= FIRST_FEATURE:
            action = max(legal_actions(row, bought), key=q_values(net, row, bought).__getitem__)
            total, length = total + reward(row, bought, action), length + 1
            bought = bought | {action - FIRST_FEATURE}
    scores = problems.environment().evaluate(net, problems.PRICE)
    assert scores["return"] == pytest.approx(total / 12)
    assert scores["episode_length"] == pytest.approx(length / 12)
    assert problems.environment().evaluate(net, 0)["cost"] == scores["cost"] > 0


def test_asking_the_classifier_costs_every_available_feature():
    rows = problems.split()
    scores = problems.environment().evaluate(
        lambda x: torch.eye(9)[problems.ASK].expand(len(x), 9), problems.PRICE
    )
    assert scores["hpc_share"] == 1
    assert scores["accuracy"] == pytest.approx(np.mean(rows.hpc == rows.labels))
    assert scores["cost"] == pytest.approx(np.mean(~np.isnan(rows.features) @ problems.COSTS))
