import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.trainables.policy_evaluation.data.examples import (
    FRAMES,
    assert_means,
    chain,
    changed,
    columns,
    naive_means,
    write_folder,
)
from trainables import DataError
from trainables.policy_evaluation.data.facts import read_facts
from trainables.policy_evaluation.data.options import DATA

TABLE, ROWS = chain()
A, B, C = MEANS = naive_means(*columns(TABLE, ROWS))
both_layouts = pytest.mark.parametrize("layout", ["numpy", "hdf5"])


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path, "numpy", TABLE, ROWS)


@both_layouts
@pytest.mark.parametrize(
    "stored",
    [{}, {"matrices": False}, {"ridge": 1e-5}, {"b": B[:, None], "A": A.astype("f4")}],
    ids=["matrices", "no matrices", "ridge", "column and float32"],
)
def test_a_folder_gives_its_transitions(tmp_path, layout, stored):
    data = DATA.load(write_folder(tmp_path, layout, TABLE, ROWS, **stored))
    assert_means(data.moments, MEANS)
    assert np.flatnonzero(data.train.restarts).tolist() == [0, 10, 20]
    assert (data.gamma, data.theta0, data.omega0, data.validation) == (0.9, None, None, None)


def test_the_hdf5_file_stands_for_its_folder(tmp_path):
    write_folder(tmp_path, "hdf5", TABLE, ROWS)
    assert_means(DATA.load(tmp_path / "data.hdf5").moments, MEANS)


def test_fortran_order_and_big_endian_arrays(folder):
    np.save(folder / "Phi.npy", np.asfortranarray(TABLE))
    np.save(folder / "Trans_data.npy", ROWS.astype(">f8"))
    data = DATA.load(folder)
    assert_means(data.moments, MEANS)
    assert data.train.features.flags.c_contiguous


def test_a_stored_start(folder):
    np.save(folder / "init_theta.npy", [[1], [2], [3]])
    np.save(folder / "init_omega.npy", [4.0, 5, 6])
    data = DATA.load(folder)
    assert (data.theta0.tolist(), data.omega0.tolist()) == ([1, 2, 3], [4, 5, 6])
    np.save(folder / "init_omega.npy", [4.0, 5])
    with pytest.raises(DataError, match=r"init_omega.npy: has shape \(2,\), but must have \(3,\)"):
        DATA.load(folder)


def test_the_option_gamma_replaces_the_stored_one(folder):
    data = DATA.load({"path": folder, "gamma": 0.5})
    assert_means(data.moments, naive_means(*columns(TABLE, ROWS), 0.5))


def test_a_singular_c_is_read_whatever_was_stored_as_its_inverse(tmp_path, caplog):
    write_folder(tmp_path, "numpy", TABLE[:, [0, 1, 1]], ROWS, C_inv=np.full((3, 3), 1e16))
    assert DATA.load(tmp_path).floors["mspbe"] < 1e-20
    assert f"{tmp_path}: C is singular" in caplog.text


@both_layouts
@pytest.mark.parametrize(
    ("replaced", "message"),
    [
        ({"phi": TABLE[:, 0]}, r"[Pp]hi.*shape \(7,\), but must be states × features"),
        ({"phi": TABLE[:, :2]}, r"[Pp]hi.*mdp_info.pkl has nFeatures 3"),
        ({"phi": changed(TABLE, (4, 1), np.nan)}, "[Pp]hi.*NaN in row 4"),
        ({"phi": TABLE.astype("S8")}, "[Pp]hi.*not real numbers"),
        ({"trans_data": ROWS[:, :3]}, r"rans_data.*\(30, 3\), but must be n × 4"),
        ({"trans_data": ROWS[:20]}, "rans_data.*has num_data 30"),
        ({"trans_data": ROWS[:0]}, "rans_data.*not empty"),
        ({"trans_data": changed(ROWS, (5, 3), 60)}, "rans_data.*row 5 has next state index 60,"),
        ({"trans_data": changed(ROWS, (5, 0), -1)}, "rans_data.*row 5 has state index -1,"),
        ({"trans_data": changed(ROWS, (5, 0), 1.5)}, "rans_data.*index 1.5,"),
        ({"trans_data": changed(ROWS, (6, 2), np.inf)}, "rans_data.*infinite value in row 6"),
        ({"A": A.T}, "A(.npy)?: disagrees with the transitions at gamma 0.9"),
        ({"A": A[:2]}, r"A(.npy)?: has shape \(2, 3\)"),
        ({"b": B * 1.01}, "b(.npy)?: disagrees with the transitions"),
        ({"C": C + 0.01}, "C(.npy)?: disagrees with the transitions"),
        ({"C_inv": np.eye(3)}, "C_inv(.npy)?: disagrees with the transitions"),
    ],
)
def test_a_wrong_array_is_named_with_the_cause(tmp_path, layout, replaced, message):
    with pytest.raises(DataError, match=f"^{tmp_path}.*{message}"):
        DATA.load(write_folder(tmp_path, layout, TABLE, ROWS, **replaced))


@pytest.mark.parametrize(
    "name", ["Phi.npy", "Trans_data.npy", "A.npy", "data.hdf5", "mdp_info.pkl"]
)
@pytest.mark.parametrize("share", [0, 0.2, 0.95])
def test_a_truncated_file_is_named(tmp_path, name, share):
    path = write_folder(tmp_path, "hdf5" if "hdf5" in name else "numpy", TABLE, ROWS) / name
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(DataError, match=f"{name}: .*truncated"):
        DATA.load(tmp_path)


def test_missing_files_are_named(folder):
    (folder / "mdp_info.pkl").unlink()
    with pytest.raises(DataError, match=r"gamma is missing. Set data.gamma"):
        DATA.load(folder)
    assert DATA.load({"path": folder, "gamma": 0.9}).gamma == 0.9
    for name, message in [("Phi.npy", "has no Phi.npy"), ("Trans_data.npy", "is not a dataset")]:
        (folder / name).unlink()
        with pytest.raises(DataError, match=f"{folder}: {message}"):
            DATA.load({"path": folder, "gamma": 0.9})
    with pytest.raises(DataError, match=r"Phi\.npy: no such file or folder"):
        DATA.load(folder / "Phi.npy")


def test_facts_from_pandas_1(tmp_path):
    write_folder(tmp_path, "numpy", *chain(n=6, d=2))
    shutil.copy(FRAMES / "info-1.0.5.pkl", tmp_path / "mdp_info.pkl")
    assert DATA.load(tmp_path).gamma == 0.9


@pytest.mark.parametrize(
    ("facts", "message"),
    [
        ({"num_data": [30]}, "gamma is missing"),
        ({"gamma": [95]}, "gamma must be from 0 to 1, not 95"),
        ({"gamma": [np.nan]}, "gamma must be from 0 to 1, not nan"),
        ({"gamma": ["high"]}, "gamma must be a number, not 'high'"),
        ({"gamma": [0.9, 0.8]}, "must be a frame of one row, not 2"),
        ({"gamma": [0.9], "hook": [eval]}, "refused, as it asks for builtins.eval"),
    ],
)
def test_wrong_facts_are_named(folder, facts, message):
    pd.DataFrame(facts).to_pickle(folder / "mdp_info.pkl")
    with pytest.raises(DataError, match=f"mdp_info.pkl: {message}"):
        DATA.load(folder)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(
    st.floats(0, 1),
    st.integers(1, 10**8),
    st.sampled_from([(".", ""), (".", ","), (",", "."), (",", "\xa0")]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", " \r\n\r\n"]),
)
def test_the_text_file_as_people_save_it(tmp_path_factory, gamma, n, marks, encoding, newline):
    lines = [
        "Données",
        f"Gamma>>>  {str(gamma).replace('.', marks[0])} # discount",
        f"num_data >>> {format(n, ',').replace(',', marks[1])}",
    ]
    path = tmp_path_factory.getbasetemp() / "typed" / "mdp_info.txt"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(newline.join(lines).encode(encoding))
    facts = read_facts(path.parent)
    assert (facts.gamma, facts.num_data, facts.nFeatures) == (gamma, n, None)


def test_two_values_in_the_text_file_are_not_chosen_between(tmp_path):
    (tmp_path / "mdp_info.txt").write_text("gamma >>> 0.9\ngamma >>> 0.95\n")
    with pytest.raises(DataError, match=r"mdp_info.txt:2: gamma is given again"):
        read_facts(tmp_path)


def test_the_last_episodes_can_be_held_out(folder, caplog):
    data = DATA.load({"path": folder, "validation_fraction": 0.3})
    assert_means(data.moments, naive_means(*columns(TABLE, ROWS[:20])))
    assert_means(data.validation, naive_means(*columns(TABLE, ROWS[20:])))
    assert not caplog.text
    assert len(DATA.load({"path": folder, "validation_fraction": 0.2}).train) == 24
    assert "no episode starts near transition 24" in caplog.text
