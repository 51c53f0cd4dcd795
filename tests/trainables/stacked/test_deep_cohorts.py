"""A member of a deep learner's cohort does what it would do alone."""

import functools

import numpy as np
import pytest

import trainables
from tests.trainables.built_ins import repeatable, tiny, tiny_data
from trainables import states

NAMES = ["ppo", "rl_de", "prompt_editing", "costly_features", "reinforce"]
# A bias before a batch norm has only rounding error as its gradient, which Adam magnifies. Whole
# vectors of instances round alike in any cohort, and short steps limit the effect if they do not.
STEADY = {"reinforce": {"batch_size": 32, "instances_per_pass": 64, "lr": 1e-4}}
_PPO = {"epochs": 3, "decay_updates": 5, "normalize_advantages": False, "value_clip": 0.01}
OTHER_CHOICES = {
    "ppo": {**_PPO, "normalize_rewards": False, "test_episodes": 11},
    "rl_de": {**_PPO, "lr": 1e-3, "lr_actor": 1e-4, "test_runs": 2},
    "prompt_editing": _PPO,
    "costly_features": {"exploration_updates": 11, "schedule": "plateau", "window": 2}
    | {"first_drop": 2, "drop_every": 1, "patience": 5},
    "reinforce": {"tol": 100.0},
}

every = pytest.mark.parametrize("name", NAMES)


@functools.cache
def data_of(name):
    return trainables.spec(name).data.load(None) if name == "rl_de" else tiny_data(name)


def build(name, members):
    return trainables.spec(name).build(members, data_of(name), 0)


def members_of(name):
    """Two members that differ in all that members may differ in, on either side of a NaN one."""
    spec = trainables.spec(name)
    first = spec.resolve(tiny(name).params | STEADY.get(name, {}))
    free = [p.name for p in spec.parameters if not p.shared and p.name != "preset"]
    other = {key: first[key] * 0.9 or 0.01 for key in free if isinstance(first[key], float)}
    other |= OTHER_CHOICES[name]
    assert {key for key in free if first[key] is not None} <= set(other) <= set(free)
    return [first, first | tiny(name).huge | {"lr": 1e30}, first | other]


@functools.cache
def alone(name, position):
    """The metrics of three passes and of the test, and the state after the first pass."""
    run = build(name, members_of(name)[position : position + 1])
    passes, saved = run.step(), states.to_bytes(run.state(0))
    passes += run.step() + run.step()
    return [repeatable(metrics) for metrics in (*passes, run.test(0))], saved


def assert_close(found, expected):
    assert repeatable(found) == pytest.approx(expected, rel=2e-3, abs=2e-5)


@every
def test_members_follow_their_lone_curves_beside_one_that_diverges_and_after_others_leave(name):
    (first, _), (last, _) = alone(name, 0), alone(name, 2)
    assert first != last
    cohort = build(name, members_of(name))
    cohort.start()
    found = cohort.step()
    assert found[1]["diverged"].endswith("became NaN or infinite")
    assert_close(found[0], first[0])
    assert_close(found[2], last[0])
    cohort.keep([0, 2])
    for metrics, expected in zip(cohort.step(), (first[1], last[1]), strict=True):
        assert_close(metrics, expected)
    cohort.keep([1])
    assert_close(cohort.step()[0], last[2])


@every
def test_runs_that_were_saved_apart_go_on_together_and_then_apart_again(name):
    members, positions = members_of(name), (2, 0)
    cohort = build(name, [members[at] for at in positions])
    cohort.load([states.from_bytes(alone(name, at)[1]) for at in positions])
    cohort.step()
    saved = [states.to_bytes(cohort.state(at)) for at in range(2)]
    cohort.step()
    for at, position in enumerate(positions):
        expected = alone(name, position)[0]
        assert_close(cohort.test(at), expected[3])
        single = build(name, [members[position]])
        single.load([states.from_bytes(saved[at])])
        assert_close(single.step()[0], expected[2])


@every
def test_a_fork_beside_its_parent_uses_its_own_rate(name):
    parent = members_of(name)[0]
    cohort = build(name, [parent, parent | {"lr": 1e-20}])
    cohort.load([states.from_bytes(alone(name, 0)[1])] * 2)

    def weights(position):
        arrays = states.named_arrays(cohort.state(position))
        trained = ("online.", "policy.", "agent.policy.")
        return np.hstack([a.ravel() for n, a in arrays if n.startswith(trained) and "weight" in n])

    before = weights(1)
    assert_close(cohort.step()[0], alone(name, 0)[0][1])
    assert np.abs(weights(0) - before).max() > 1e-5
    np.testing.assert_allclose(weights(1), before, rtol=0, atol=1e-12)


def test_members_that_share_their_pretraining_still_follow_their_lone_curves(monkeypatch):
    name = "costly_features"
    first = members_of(name)[0]
    changes = [{"lr": 3e-3}, {"lambda": 0.1}, {"pretrain_lr": 0.02}, {"max_norm": 1e-7}, {}]
    members = [first | change for change in changes]
    expected = [repeatable(build(name, [member]).step()[0]) for member in members]
    cohort, pretrained = build(name, members), []
    pretrain = cohort._pretrain
    monkeypatch.setattr(cohort, "_pretrain", lambda *a: pretrained.extend(a[0]) or pretrain(*a))
    for found, own in zip(cohort.step(), expected, strict=True):
        assert_close(found, own)
    assert pretrained == [0, 1, 2, 3]
