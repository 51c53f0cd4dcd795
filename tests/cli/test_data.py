import json

import h5py
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from tests.trainables.policy_evaluation.data.examples import (
    assert_means,
    chain,
    columns,
    naive_means,
    spelled_out,
    write_folder,
)
from trainables import DataError, SettingError
from trainables.policy_evaluation.data.options import DATA
from tuner.cli.data import app
from tuner.errors import InputError

# With so few states, an episode often starts where the last one ended.
TINY_MDP = {"states": 5, "features": 3, "episode_length": 4}


def run(*words, **options):
    flags = [f"--set={name}={value}" for name, value in options.items()]
    result = CliRunner().invoke(app, [*map(str, words), *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@pytest.mark.parametrize("where", [["d"], ["d", "--layout", "hdf5"], ["d.npz"], ["d.h5"]])
@pytest.mark.parametrize(("generator", "options"), [("random_mdp", TINY_MDP), ("CartPole", {})])
def test_what_is_made_reads_back_the_same(tmp_path, where, generator, options):
    options = {"transitions": 150, "validation_transitions": 50, "seed": 3, **options}
    path = tmp_path / where[0]
    result = run("make", generator, "--out", path, *where[1:], **options)
    assert "200/200" in result.stderr
    made, read = DATA.load({"generator": generator, **options}), DATA.load(path)
    for actual, expected in zip(spelled_out(read.train), spelled_out(made.train), strict=True):
        np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(read.train.restarts, made.train.restarts)
    assert_means(read.validation, (made.validation.A, made.validation.b, made.validation.C))
    assert read.gamma == made.gamma


def test_folders_have_the_original_layouts(tmp_path):
    for layout in ("numpy", "hdf5"):
        run("make", "random_mdp", "--out", tmp_path / layout, "--layout", layout, **TINY_MDP)
        facts = pd.read_pickle(tmp_path / layout / "mdp_info.pkl").to_dict("records")
        assert facts == [{"num_data": 20_000, "nFeatures": 4, "gamma": 0.95}]
        assert "gamma >>> 0.95\n" in (tmp_path / layout / "mdp_info.txt").read_text()
    rows, C = (np.load(tmp_path / "numpy" / name) for name in ("Trans_data.npy", "C.npy"))
    assert set(rows[:, 1]) == set(range(10))
    with h5py.File(tmp_path / "hdf5" / "data.hdf5") as file:
        np.testing.assert_array_equal(file["trans_data"], rows)
        np.testing.assert_allclose(file["C_inv"], [np.linalg.inv(C)])


@pytest.mark.parametrize("name", ["mine", "mine.npz"])
def test_nothing_is_overwritten(tmp_path, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(DataError, match="already exists"):
        run("make", "random_mdp", "--out", tmp_path / name)
    with pytest.raises(InputError, match="cannot be written"):
        run("make", "random_mdp", "--out", tmp_path / name / "inside")
    assert (tmp_path / name).read_text() == "precious"


@pytest.mark.parametrize(
    ("words", "options", "message"),
    [
        (["d"], {"states": 2}, "branching"),
        (["d.npz"], {"states": 2}, "branching"),
        (["d"], {"transitons": 5}, "Did you mean transitions"),
        (["d.h5", "--layout", "numpy"], {}, "layout: is for folders"),
        (["d.npz"], {"transitions": 250_001, "features": 399}, "Write a folder"),
    ],
)
def test_a_refusal_leaves_nothing_behind(tmp_path, words, options, message):
    with pytest.raises((SettingError, DataError), match=message):
        run("make", "random_mdp", "--out", tmp_path / words[0], *words[1:], **options)
    assert not list(tmp_path.iterdir())


def test_info_gives_sizes_conditioning_and_errors(tmp_path):
    A, b, C = naive_means(*columns(*chain()))
    np.save(write_folder(tmp_path, "hdf5", *chain()) / "init_theta.npy", np.ones(3))
    residual = A.sum(axis=1) - b
    assert json.loads(run("info", tmp_path, "--format", "json").stdout) == pytest.approx(
        {
            "transitions": 30,
            "validation_transitions": 0,
            "episodes": 3,
            "features": 3,
            "feature_table_rows": 60,
            "gamma": 0.9,
            "stored_start": True,
            "rank_of_C": 3,
            "condition_of_C": np.linalg.cond(C),
            "condition_of_A": np.linalg.cond(A),
            "starting_mspbe": residual @ np.linalg.solve(C, residual) / 2,
            "closed_form_mspbe": 0,
        }
    )


def test_info_on_a_generator_with_a_singular_c():
    options = {"transitions": 20, "data.validation_transitions": 20}
    lines = dict(
        line.rsplit(maxsplit=1) for line in run("info", "acrobot", **options).stdout.splitlines()
    )
    assert (lines["features"], lines["condition of C"]) == ("243", "inf")
    assert float(lines["starting val mspbe"]) > 0
    facts = json.loads(run("info", "acrobot", "--format", "json", **options).stdout)
    assert facts["condition_of_C"] is None


def test_info_suggests_a_generator():
    with pytest.raises(InputError, match=r"no such file, folder or generator.*CartPole\?"):
        run("info", "cartpol")
