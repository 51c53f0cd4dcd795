import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.trainables.policy_evaluation.data.examples import (
    assert_means,
    chain,
    changed,
    columns,
    naive_means,
    spelled_out,
    write_file,
)
from trainables import DataError
from trainables.policy_evaluation.data import dataset
from trainables.policy_evaluation.data.options import DATA

PHIS, NEXT_PHIS, REWARDS = columns(*chain())
STEPS = np.arange(30)


@pytest.fixture(params=["x.npz", "x.h5"])
def path(request, tmp_path):
    return tmp_path / request.param


def load(path, **replaced):
    return DATA.load({"path": write_file(path, **replaced), "gamma": 0.9})


@pytest.mark.parametrize("block_values", [dataset.BLOCK_VALUES, 10])
def test_without_marks_traces_restart_where_the_chain_breaks(path, monkeypatch, block_values):
    monkeypatch.setattr(dataset, "BLOCK_VALUES", block_values)
    data = load(path)
    assert_means(data.moments, naive_means(PHIS, NEXT_PHIS, REWARDS))
    assert np.flatnonzero(data.train.restarts).tolist() == [0, 10, 20]
    assert len(data.train.features) == 30 + 3 + 1


def test_terminated_zeroes_the_next_features_and_truncated_only_restarts(path):
    data = load(path, terminated=np.equal(STEPS, 3), truncated=np.equal(STEPS, 6).astype(int))
    np.testing.assert_array_equal(spelled_out(data.train)[1], changed(NEXT_PHIS, 3, 0))
    assert np.flatnonzero(data.train.restarts).tolist() == [0, 4, 7]


def test_terminated_alone_leaves_time_limits_to_be_found(path):
    data = load(path, terminated=np.equal(STEPS, 3))
    assert np.flatnonzero(data.train.restarts).tolist() == [0, 4, 10, 20]


def test_held_out_rows_and_a_start(path):
    held = STEPS // 5 == 1
    data = load(path, validation=held, init_theta=[1, 2, 3])
    assert_means(data.validation, naive_means(PHIS[held], NEXT_PHIS[held], REWARDS[held]))
    assert np.flatnonzero(data.train.restarts).tolist() == [0, 5, 15]
    assert (data.theta0.tolist(), data.omega0) == ([1, 2, 3], None)
    with pytest.raises(DataError, match="already holds out"):
        DATA.load({"path": path, "gamma": 0.9, "validation_fraction": 0.5})


def test_gamma_comes_from_the_option_or_the_file(path):
    with pytest.raises(DataError, match=f"{path}: gamma is missing"):
        DATA.load(write_file(path))
    assert DATA.load(write_file(path, gamma=0.5)).gamma == 0.5
    assert load(path, gamma=0.5).gamma == 0.9


def test_marks_under_another_name_are_mentioned(path, caplog):
    load(path, dones=np.equal(STEPS, 3))
    assert "dones is ignored" in caplog.text


@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"rewards": None}, "has no rewards. It holds: features, next_features"),
        ({"rewards": REWARDS[1:]}, r"rewards: has shape \(29,\), but must have \(30,\)"),
        ({"next_features": NEXT_PHIS.T}, r"next_features: has shape \(3, 30\)"),
        ({"features": changed(PHIS, (7, 2), np.nan)}, "features: holds NaN in row 7"),
        ({"features": PHIS * 1j}, "features: holds values of type complex128"),
        ({"terminated": STEPS}, "terminated: holds 2 in row 2, but a flag is 0 or 1"),
        ({"validation": STEPS >= 0}, "validation: holds out every transition"),
    ],
)
def test_a_wrong_array_is_named_with_the_cause(path, replaced, message):
    with pytest.raises(DataError, match=f"{path}: {message}"):
        load(path, **replaced)


def test_a_truncated_file_is_named(path):
    path.write_bytes(write_file(path).read_bytes()[:-200])
    with pytest.raises(DataError, match=f"{path}: is truncated"):
        DATA.load(path)


def test_a_pickled_array_is_not_loaded(tmp_path):
    with pytest.raises(DataError, match="rewards: holds values of type object"):
        load(tmp_path / "x.npz", rewards=REWARDS.astype(object))


def test_a_huge_array_is_refused_before_it_is_read(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("features", (10**9, 100), "f8", chunks=(1, 100))
    with pytest.raises(DataError, match="over the limit"):
        DATA.load(tmp_path / "x.h5")


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.floats(0, 1), st.integers(1, 255))
def test_a_damaged_archive_gives_its_numbers_or_a_message(tmp_path_factory, place, flip):
    path = write_file(tmp_path_factory.getbasetemp() / "damaged.npz", gamma=0.9)
    content = bytearray(path.read_bytes())
    content[int(place * (len(content) - 1))] ^= flip
    path.write_bytes(content)
    try:
        data = DATA.load(path)
    except DataError as error:
        assert str(error).startswith(str(path))
    else:
        np.testing.assert_array_equal(spelled_out(data.train)[0], PHIS)
