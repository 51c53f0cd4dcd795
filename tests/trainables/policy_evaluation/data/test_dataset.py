import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from tests.trainables.policy_evaluation.data.examples import assert_means, naive_means, spelled_out
from trainables import DataError
from trainables.policy_evaluation.data.dataset import Dataset, Recording, Transitions
from trainables.policy_evaluation.data.options import DATA


def dataset_over(table, n=200):
    rng = np.random.default_rng(1)
    states, next_states = rng.integers(len(table), size=(2, n), dtype=np.int32)
    train = Transitions(table, states, next_states, rng.normal(size=n), np.ones(n, bool))
    return Dataset.of(Recording(train, 0.9), "toy")


def table(size=20, d=4):
    return np.random.default_rng(0).random((size, d))


@pytest.mark.parametrize("size", [20, 3000], ids=["dense counts", "sparse counts"])
def test_moments_and_mspbe_follow_the_formulas(size):
    data = dataset_over(table(size))
    A, b, C = naive_means(*spelled_out(data.train))
    assert_means(data.moments, (A, b, C))
    np.testing.assert_allclose(data.moments.C_inv, np.linalg.inv(C), rtol=1e-10)
    thetas = np.random.default_rng(2).normal(size=(3, 4))
    expected = [(A @ t - b) @ np.linalg.solve(C, A @ t - b) / 2 for t in thetas]
    np.testing.assert_allclose(data.moments.mspbe(thetas), expected, rtol=1e-11)
    np.testing.assert_allclose(data.moments.closed_form(), np.linalg.solve(A, b), rtol=1e-10)
    assert 0 <= data.floors["mspbe"] < 1e-25


@pytest.mark.filterwarnings("error")
def test_a_diverged_member_is_silent_and_spoils_no_other():
    moments = dataset_over(table()).moments
    errors = moments.mspbe(np.array([[np.inf], [np.nan], [1e300], [0]]) * np.ones(4))
    assert np.isfinite(errors).tolist() == [False, False, False, True]


def test_a_singular_c_gets_a_ridge_and_a_mention(caplog):
    data = dataset_over(table()[:, [0, 1, 2, 2]])
    assert "toy: C is singular (rank 3 of 4)" in caplog.text
    A, b, C = naive_means(*spelled_out(data.train))
    expected = b @ np.linalg.solve(C + 1e-5 * np.eye(4), b) / 2
    assert data.moments.mspbe(np.zeros((1, 4))) == pytest.approx([expected], rel=1e-9)
    np.testing.assert_allclose(A @ data.moments.closed_form(), b, atol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("scale", "cause"), [(0, "toy: C is zero"), (1e200, "toy: .*too large")])
def test_useless_features_are_refused(scale, cause):
    with pytest.raises(DataError, match=cause):
        dataset_over(table() * scale)


def test_moments_need_no_memory_for_each_transition_and_feature():
    features, n = table(50, 400), 200_000
    tracemalloc.start()
    dataset_over(features, n)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n * 400 * 8 / 20


def test_a_dataset_survives_the_trip_to_a_worker():
    data = DATA.load({"transitions": 300, "features": 5, "validation_transitions": 100})
    copy, theta = pickle.loads(pickle.dumps(data)), np.ones((1, 6))
    assert copy.moments.mspbe(theta) == data.moments.mspbe(theta)
    assert copy.validation.mspbe(theta) == data.validation.mspbe(theta)


def test_the_options_and_the_default_dataset_import_little():
    program = (
        "import sys; from trainables.policy_evaluation.data.options import DATA\n"
        "assert 'numpy' not in sys.modules; DATA.load(None)\n"
        "print(*{'numba', 'scipy', 'gymnasium', 'pandas', 'h5py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == ""
