import numpy as np
import pytest
import torch
from torch import nn

from trainables import seeding
from trainables.ppo import objective
from trainables.ppo.agent import Agent
from trainables.ppo.distributions import Choice, Gaussian
from trainables.ppo.environments import ByMember, Outcome
from trainables.ppo.networks import Policy, Standardizer
from trainables.ppo.settings import ppo_parameters
from trainables.stacked import Generators, Hyperparameters, Stack
from trainables.stacked.cohort import Divergence
from trainables.stacked.layers import Linear


def agent_for(*changes, networks=()):
    defaults = {parameter.name: parameter.default for parameter in ppo_parameters()}
    params, count = Hyperparameters([defaults | own for own in changes]), len(changes)
    generators = Generators.seeded(0, "ppo", count)
    return Agent(Stack(Table(), count), params, generators, Divergence(count), networks=networks)


class Table(Policy):
    """The same two logits everywhere, and a value that starts as the observation itself."""

    def __init__(self):
        super().__init__()
        self.actor, self.critic = Linear(1, 2), Linear(1, 1)
        for weight in self.parameters():
            nn.init.zeros_(weight)
        nn.init.ones_(self.critic.weight)

    def forward(self, observations):
        return Choice.from_logits(self.actor(0 * observations)), self.critic(observations)[..., 0]


class Bandit:
    live = np.ones((1, 64), bool)

    def observe(self):
        return np.zeros((1, 64, 1))

    def step(self, actions):
        return Outcome(actions.astype(float), self.live)


class ThreeEndings:
    """Each pays 1 a step. One ends at once, one is cut short at once, and one goes on."""

    def __init__(self):
        self.live = np.ones((1, 3), bool)

    def observe(self):
        return np.full((1, 3, 1), 8.0)

    def step(self, actions):
        cut = self.live & [False, True, False]
        self.live = np.array([[False, False, True]])
        last = np.full((1, 3, 1), 20.0)
        return Outcome(np.ones((1, 3)), ~self.live, (cut, last) if cut.any() else None)


class Countdowns:
    """Each pays its action, and ends after its own number of steps."""

    def __init__(self, lengths):
        self.left = np.ravel(lengths)

    @property
    def live(self):
        return self.left > 0

    def observe(self):
        return self.left[:, None] / 4

    def step(self, actions):
        self.left = self.left - 1
        return Outcome(actions.astype(float), ~self.live)


@pytest.mark.parametrize("gae_lambda", [0, 0.7, 1])
def test_advantages_are_discounted_sums_of_errors_up_to_the_episodes_end(gae_lambda):
    rng = np.random.default_rng(0)
    rewards, values = rng.normal(size=(12, 4)), rng.normal(size=(13, 4))
    ended = rng.random((12, 4)) < 0.2
    expected = np.zeros((12, 4))
    for start, column in np.ndindex(12, 4):
        for time in range(start, 12):
            following = 0 if ended[time, column] else values[time + 1, column]
            error = rewards[time, column] + 0.9 * following - values[time, column]
            expected[start, column] += (0.9 * gae_lambda) ** (time - start) * error
            if ended[time, column]:
                break
    found = objective.advantages(rewards, values, ended, 0.9, gae_lambda)
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss"), [(1.5, 1, -1.2), (0.5, 1, -0.5), (1.5, -1, 1.5), (0.5, -1, 0.8)]
)
def test_the_clip_removes_gains_and_keeps_losses(ratio, advantage, loss):
    found = objective.policy_losses(*torch.tensor([ratio, advantage, 0.2]))
    assert found == pytest.approx(loss)


@pytest.mark.parametrize(("value", "clip", "loss"), [(1, 0, 0), (1, 0.2, 0.64), (-1, 0.2, 4)])
def test_a_value_gains_nothing_by_moving_past_its_clip(value, clip, loss):
    found = objective.value_losses(*torch.tensor([value, 0.0, 1.0, clip]))
    assert found == pytest.approx(loss)


def test_the_distributions_agree_with_torchs():
    generator = seeding.generator(0, "test")
    numbers, deviation = torch.randn(5, 3, generator=generator), torch.tensor([0.1, 1, 2])
    normal = torch.distributions.Independent(torch.distributions.Normal(numbers, deviation), 1)
    categorical = torch.distributions.Categorical(logits=numbers)
    for own, theirs in [
        (Gaussian(numbers, deviation), normal),
        (Choice.from_logits(numbers), categorical),
    ]:
        actions = own.sample(Generators.seeded(0, "test", 5))
        torch.testing.assert_close(own.log_prob(actions), theirs.log_prob(actions))
        torch.testing.assert_close(own.entropy(), theirs.entropy())
        torch.testing.assert_close(own.mode(), theirs.mode)


def test_samples_follow_their_distribution():
    generators, shares = Generators.seeded(0, "test", 1), torch.tensor([0.1, 0.6, 0.3])
    (chosen,) = Choice(shares.log().expand(1, 20_000, 3)).sample(generators)
    assert (chosen.bincount() / 20_000).tolist() == pytest.approx(shares.tolist(), abs=0.01)
    drawn = Gaussian(torch.full((1, 20_000, 1), 3.0), torch.tensor([0.5])).sample(generators)
    assert (drawn.mean(), drawn.std()) == pytest.approx((3, 0.5), abs=0.01)


def test_running_statistics_are_those_of_all_of_a_members_counted_rows():
    rng = np.random.default_rng(0)
    rows = rng.normal([100, -1, 5], [2, 0.1, 1], (2, 60, 3))
    counted = rng.random((2, 60)) < [[1], [0.5]]
    counted[1, :8] = False
    standardizer = Standardizer(2, 2)
    for part in np.split(np.arange(60), [1, 8, 30]):
        standardizer.update(rows[:, part], counted[:, part])
    for found, own, taken in zip(standardizer(rows), rows, counted, strict=True):
        expected = (own - own[taken].mean(0)) / own[taken].std(0)
        expected[:, 2] = own[:, 2]
        assert found == pytest.approx(expected, abs=1e-4)


def test_values_count_beyond_a_time_limit_or_the_rollout_but_not_beyond_an_end():
    rollout = agent_for({"gamma": 0.5, "gae_lambda": 1}).collect(ThreeEndings(), steps=2)
    targets = rollout.targets[rollout.shares > 0]
    assert targets.tolist() == [1, 1 + 20 / 2, 1 + 1 / 2 + 8 / 4, 1 + 8 / 2]


def test_it_learns_the_better_arm_and_its_value():
    agent = agent_for({"lr": 0.05, "minibatches": 1})
    for _ in range(20):
        agent.update(agent.collect(Bandit(), 1))
    distribution, value = agent.policy(torch.zeros(1, 1, 1))
    assert distribution.logs[0, 0, 1].exp() > 0.95
    assert value.item() == pytest.approx(1, abs=0.1)


def test_each_part_has_its_own_rate_and_the_rates_decay():
    params = {"epochs": 1, "minibatches": 1, "decay_updates": 4, "adam_epsilon": 1e-12}
    agent = agent_for({**params, "lr_actor": 0.1, "lr": 0.001}, networks=("actor", "critic"))
    agent.update(agent.collect(Bandit(), 1))
    # Adam's first step moves a weight by its learning rate.
    assert agent.policy.state(0)["actor.bias"].tolist() == pytest.approx([-0.1, 0.1])
    assert agent.policy.state(0)["critic.bias"].item() == pytest.approx(0.001)
    (first,) = agent.diagnostics()
    assert first["grad/actor"] == pytest.approx(first["grad_layer/actor"])
    agent.update(agent.collect(Bandit(), 1))
    assert agent.diagnostics()[0]["learnrate/actor"] == pytest.approx(0.075)


def test_a_member_whose_episodes_have_ended_neither_draws_nor_learns_while_it_waits():
    def trained(*lengths):
        agent = agent_for(*[{"lr": 0.1, "decay_updates": 9}] * len(lengths))
        environments = ByMember(Countdowns(lengths), len(lengths))
        while environments.live.any():
            agent.update(agent.collect(environments, 2))
        return agent

    lengths = [[5, 2, 4], [1, 1, 1], [3, 5, 1]]
    together = trained(*lengths)
    assert together.updates == [3, 1, 3]
    for at, (own, seen) in enumerate(zip(lengths, together.diagnostics(), strict=True)):
        alone = trained(own)
        torch.testing.assert_close(together.state(at), alone.state(0))
        torch.testing.assert_close(seen, alone.diagnostics()[0], atol=1e-5, rtol=1e-4)
