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
    only_known,
    path,
)
from tests.trainables.policy_evaluation.published import PUBLISHED, table_faults
from trainables.policy_evaluation import sampling

DATA = dataset()
every = pytest.mark.parametrize("name", NAMES)


def assert_naive(name, params, steps, data=DATA):
    found = path(build(name, params, data), steps)
    for position, own in enumerate(params):
        expected = Naive(SPEC[name].resolve(own), data, SEED).reports(name, steps)
        assert_same(found[:, position], expected)


def final(name, params, passes, data=DATA):
    cohort = build(name, [only_known(name, params)], data)
    for _ in range(passes):
        cohort.step()
    return cohort.weights(0)["theta"]


@every
def test_a_cohort_with_every_parameter_agrees_with_the_formulas(name):
    assert_naive(name, members(name), steps=20)


@every
def test_one_trial_with_the_defaults_agrees_with_the_formulas(name):
    assert_naive(name, [{}], steps=5)


@pytest.mark.parametrize("name", ["svrg", "saga", "tdc"])
@pytest.mark.parametrize("d", [1, 8, 17])
def test_any_number_of_features(name, d):
    assert_naive(name, members(name), steps=7, data=dataset(n=70, d=d))


@every
def test_data_that_takes_several_kernel_calls_a_pass(name, monkeypatch):
    monkeypatch.setattr(sampling, "SEGMENT", 16)
    assert_naive(name, members(name, reports_per_pass=1)[1:], steps=3)


def test_scsg_with_epochs_of_one_length():
    assert_naive("scsg", members("scsg", use_geometric_dist=False), steps=8)


def test_an_inner_loop_of_several_passes():
    assert_naive("svrg", members("svrg", inner_loop_multiplier=2.5), steps=18)


@pytest.mark.parametrize("name", ["svrg", "batch_svrg", "scsg", "saga", "pdbg"])
@pytest.mark.parametrize("rho", [0.0, 0.05])
def test_variance_reduction_reaches_the_closed_form(name, rho):
    data = dataset(n=200, d=4)
    sigma = 1.0 if name == "pdbg" else 0.05
    # With a smaller batch, SCSG stops at that batch's noise.
    params = {"sigma_theta": sigma, "sigma_omega": sigma, "rho": rho, "scsg_batch_size_ratio": 1}
    A, b, C = data.moments.A, data.moments.b, data.moments.C
    normal = A.T @ np.linalg.inv(C)
    expected = np.linalg.solve(normal @ A + rho * np.eye(4), normal @ b)
    np.testing.assert_allclose(final(name, params, 500, data), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["gtd2", "scsg", "td", "tdc"])
def test_small_constant_steps_come_close_to_the_closed_form(name):
    data = dataset(n=2_000, d=4)
    params = {"sigma_theta": 3e-5, "sigma_omega": 1e-4, "scsg_batch_size_ratio": 0.5}
    theta = final(name, {**params, "stored_start": True}, 800, data)
    expected = np.linalg.solve(data.moments.A, data.moments.b)
    assert np.linalg.norm(theta - expected) < 0.01 * np.linalg.norm(data.theta0 - expected)


@pytest.mark.parametrize("lam", [0.0, 0.6])
def test_etd_comes_close_to_the_emphatic_fixed_point(lam):
    data = dataset(n=1_000, d=4)
    train, gamma = data.train, data.gamma
    phi = train.features[train.states]
    u = phi - gamma * train.features[train.next_states]
    # Closed forms, not recursions: F is a geometric series, and z a discounted sum of Mφ.
    times, episodes = np.arange(len(train)), np.cumsum(train.restarts)
    lags = times[:, None] - times
    earlier = (episodes[:, None] == episodes) & (lags >= 0)
    emphasis = lam + (1 - lam) * (1 - gamma ** earlier.sum(1)) / (1 - gamma)
    z = (earlier * (gamma * lam) ** np.abs(lags)) @ (emphasis[:, None] * phi)
    expected = np.linalg.solve(z.T @ u, z.T @ train.rewards)
    without_emphasis = final("td", {"sigma_theta": 3e-5, "et_lambda": lam}, 1_500, data)
    theta = final("etd", {"sigma_theta": 2e-5, "et_lambda": lam}, 1_500, data)
    assert np.linalg.norm(theta - expected) < 0.1 * np.linalg.norm(without_emphasis - expected)


def test_svrg_reproduces_the_published_table():
    cells = [{"sigma_omega": omega, "sigma_theta": theta} for omega, theta in PUBLISHED]
    cohort = SPEC["svrg"].build(cells, SPEC["svrg"].data.load(None), seed=0)
    for _ in range(50):
        results = cohort.step()
    found = {cell: metrics["mspbe"] for cell, metrics in zip(PUBLISHED, results, strict=True)}
    assert table_faults(found) == []
