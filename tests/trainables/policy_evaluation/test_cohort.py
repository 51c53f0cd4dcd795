import dataclasses
import math
import tracemalloc

import numpy as np
import pytest

from tests.trainables.policy_evaluation.naive import Naive
from tests.trainables.policy_evaluation.problems import (
    NAMES,
    SEED,
    SPEC,
    assert_same,
    build,
    dataset,
    members,
    path,
)
from trainables import Failed, states

DATA = dataset()
every = pytest.mark.parametrize("name", NAMES)
pytestmark = pytest.mark.filterwarnings("error")


@every
def test_a_trial_is_the_same_alone_and_in_a_cohort_that_shrinks(name):
    params = members(name)
    alone = np.concatenate([path(build(name, [own], DATA), 12) for own in params], axis=1)
    cohort = build(name, params, DATA)
    assert_same(path(cohort, 5), alone[:5])
    cohort.keep([2, 0])
    assert_same(path(cohort, 3), alone[5:8, [2, 0]])
    cohort.keep([1])
    assert_same(path(cohort, 4), alone[8:, [0]])


@every
@pytest.mark.parametrize("steps", [1, 4, 8])
def test_saved_members_go_on_from_the_middle_of_an_epoch(name, steps):
    params = members(name)
    cohort = build(name, params, DATA)
    path(cohort, steps)
    saved = [cohort.state(position) for position in (1, 2)]
    cohort.keep([1, 2])  # On some processors, BLAS rounds by the number of rows.
    expected = path(cohort, 6)
    fresh = build(name, params[1:], DATA)
    fresh.load([states.from_bytes(states.to_bytes(state)) for state in saved])
    np.testing.assert_array_equal(path(fresh, 6), expected)


@every
@pytest.mark.parametrize("reports", [4, 200])
def test_reports_within_a_pass_do_not_change_the_curve(name, reports):
    whole, split = (
        path(build(name, members(name, reports_per_pass=count), DATA), 3 * count)
        for count in (1, reports)
    )
    assert_same(split[reports - 1 :: reports], whole)


def test_a_whole_pass_is_an_integer():
    cohort = build("gtd2", [{"reports_per_pass": 3}], DATA)
    passes = [cohort.step()[0]["pass"] for _ in range(6)]
    assert passes == [1 / 3, 2 / 3, 1, 4 / 3, 5 / 3, 2]
    assert type(passes[2]) is int


def test_the_metrics_follow_their_definitions_and_ignore_rho_ac():
    params = members("gtd2")
    cohort = build("gtd2", params, DATA)
    naive = Naive(SPEC["gtd2"].resolve(params[2]), DATA, SEED)
    assert cohort.start()[2]["mspbe"] == pytest.approx(naive.mspbe(DATA.theta0))
    metrics, theta = cohort.step()[2], cohort.weights(2)["theta"]
    assert metrics["mspbe"] == pytest.approx(naive.mspbe(theta))
    assert metrics["regularized_mspbe"] == pytest.approx(metrics["mspbe"] + 0.05 * theta @ theta)
    error = DATA.validation.A @ theta - DATA.validation.b
    assert metrics["val_mspbe"] == pytest.approx(
        error @ np.linalg.solve(DATA.validation.C, error) / 2
    )


def test_epsilon_ends_only_its_own_trial_and_only_once_below_it():
    params = {"sigma_theta": 0.05, "sigma_omega": 0.05}
    cohort = build("svrg", [params, {**params, "epsilon": 0.02}], DATA)
    results = [cohort.step() for _ in range(40)]
    assert not any(free.get("done") for free, _ in results)
    done = [bounded.get("done", False) for _, bounded in results]
    assert done == [bounded["mspbe"] < 0.02 for _, bounded in results]
    assert done[-1]
    assert not done[0]


@every
def test_a_diverging_member_is_named_and_leaves_its_neighbour_alone(name):
    cohort, alone = build(name, [{"sigma_theta": 1e200}, {}], DATA), build(name, [{}], DATA)
    for _ in range(6):
        (wild, tame), (expected,) = cohort.step(), alone.step()
        finite = np.isfinite(list(cohort.weights(0).values())).all()
        assert ("diverged" not in wild) == finite
        assert tame == pytest.approx(expected, rel=1e-9)
    assert wild["diverged"] == "theta is no longer finite"
    assert math.isnan(wild["mspbe"])


def test_omega_alone_can_diverge():
    data = dataclasses.replace(DATA, omega0=np.full(11, 1e200))
    (metrics,) = build("pdbg", [{"sigma_omega": 1e200, "stored_start": True}], data).step()
    assert metrics["diverged"] == "omega is no longer finite"
    assert math.isnan(metrics["mspbe"])


def test_a_stored_start_must_exist_but_theta_is_enough():
    data = dataclasses.replace(DATA, omega0=None)
    weights = build("svrg", [{"stored_start": True}], data).weights(0)
    np.testing.assert_array_equal([weights["theta"], weights["omega"]], [DATA.theta0, np.zeros(11)])
    with pytest.raises(Failed, match="no init_theta"):
        build("svrg", [{"stored_start": True}], dataclasses.replace(data, theta0=None))


@pytest.mark.parametrize("name", ["gtd2", "scsg", "saga", "td"])
def test_a_pass_needs_no_array_as_long_as_the_data(name):
    data = dataset(n=3_000_000, d=2)
    build(name, [{}], DATA).step()  # compiling takes memory too
    cohort = build(name, [{}], data)
    tracemalloc.start()
    cohort.step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(data.train)


def test_a_shrinking_cohort_makes_no_second_table():
    cohort = build("saga", members("saga") * 8, dataset(n=100_000, d=3))
    cohort.table[:] = np.arange(24)[:, None, None]
    tracemalloc.start()
    try:
        cohort.keep(range(1, 24))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < cohort.table.nbytes / 4
    assert (cohort.table == np.arange(1, 24)[:, None, None]).all()
