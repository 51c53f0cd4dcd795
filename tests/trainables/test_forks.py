"""A built-in that loads a state under new parameters must use them, and none of the old."""

import numpy as np
import pytest

import trainables
from tests.trainables.built_ins import advance, build, tiny
from trainables import Failed, states

STEP_SIZES = ("lr", "sigma_theta", "sigma_omega")


def saved_after(name, passes, **changes):
    cohort = build(name, {**tiny(name).params, **changes})
    cohort.start()
    advance(name, cohort, passes)
    return states.from_bytes(states.to_bytes(cohort.state(0)))


def fork(name, state, **changes):
    cohort = build(name, {**tiny(name).params, **changes})
    cohort.load([state])
    return cohort


def trained_weights(cohort):
    """θ and ω, or else the layers that the optimizer moves."""
    if "theta" in (weights := cohort.weights(0)):
        return np.hstack(list(weights.values()))
    trained = ("online.", "policy.", "agent.policy.")
    arrays = states.named_arrays(cohort.state(0))
    return np.hstack([a.ravel() for n, a in arrays if n.startswith(trained) and "weight" in n])


@pytest.mark.parametrize("name", trainables.names())
def test_a_fork_uses_its_new_values(name):
    old = trainables.spec(name).resolve(tiny(name).params)
    kept = ("batch_svrg_increment_ratio", "epsilon")
    new = {k: v * 0.9 or 0.01 for k, v in old.items() if isinstance(v, float) and k not in kept}
    forked, fresh = fork(name, saved_after(name, 0), **new), build(name, old | new)
    assert advance(name, forked, 2) == advance(name, fresh, 2)
    np.testing.assert_array_equal(trained_weights(forked), trained_weights(fresh))

    # In the middle of a run, and of an epoch, steps of almost nothing must move nothing.
    epochs = {"inner_loop_multiplier": 3.0} if "inner_loop_multiplier" in old else {}
    state = saved_after(name, 2, **epochs)
    halted = fork(name, state, **epochs, **{key: 1e-20 for key in STEP_SIZES if key in old})
    before = trained_weights(halted)
    halted.step()
    np.testing.assert_allclose(trained_weights(halted), before, rtol=0, atol=1e-12)


def test_costly_features_applies_the_drops_so_far_to_its_new_rate():
    state = saved_after("costly_features", 3)  # the rate drops after passes 1 and 3
    (metrics,) = fork("costly_features", state, lr=0.01, lr_factor=0.5).step()
    assert metrics["learning_rate"] == pytest.approx(0.01 * 0.5**2)


def test_costly_features_scores_the_kept_model_at_its_new_price():
    state = saved_after("costly_features", 2)
    (metrics,) = fork("costly_features", state, **{"lambda": 0.5}).step()
    assert metrics["cost"] > 0
    assert metrics["return"] == pytest.approx(metrics["accuracy"] - 1 - 0.5 * metrics["cost"])


def test_rl_de_scores_the_kept_policy_on_its_new_budget():
    state = saved_after("rl_de", 1, budget=120)
    (metrics,) = fork("rl_de", state, budget=12, lr=1e-20).step()
    assert metrics["log_cost"] == pytest.approx(metrics["latest_log_cost"])


def test_ppo_counts_the_steps_that_were_taken():
    (metrics,) = fork("ppo", saved_after("ppo", 1), rollout_steps=10).step()
    assert metrics["steps"] == 3 * 2 * (7 + 10)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("ppo", {"environments": 4}),
        ("ppo", {"hidden": 8}),
        ("reinforce", {"layers": 2}),
        ("costly_features", {"pool_episodes": 60}),
    ],
)
def test_a_change_of_size_is_refused(name, changes):
    with pytest.raises(Failed, match="does not fit these parameters"):
        fork(name, saved_after(name, 0), **changes)


@pytest.mark.parametrize("name", ["svrg", "saga", "costly_features", "ppo", "rl_de"])
def test_a_state_without_the_fields_that_forks_need_goes_on_as_before(name):
    state = saved_after(name, 3)
    older = {key: value for key, value in state.items() if key not in ("params", "steps")}
    if "schedule" in state:
        older["schedule"] = {k: v for k, v in state["schedule"].items() if k != "drops"}
    (expected,), (found,) = fork(name, state).step(), fork(name, older).step()
    for key in (trainables.spec(name).metrics[0].name, "learning_rate", "loss", "steps"):
        assert found.get(key) == expected.get(key)
