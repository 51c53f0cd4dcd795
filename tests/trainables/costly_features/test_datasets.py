import pickle

import numpy as np
import pandas as pd
import pytest

import trainables
from tests.trainables.built_ins import tiny
from trainables import DataError

SPEC = trainables.spec("costly_features")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    columns = {"age": rng.normal(50, 9, 30).round(2), "dose": rng.random(30).round(2), "site": 0.1}
    made = pd.DataFrame({**columns, "label": ["ill", "well", "well"] * 10})
    made.loc[::4, "dose"] = np.nan
    return made


def load(folder, frame, costs=None, **options):
    frame.to_csv(folder / "rows.csv", index=False)
    if costs:
        (folder / "costs.csv").write_text("feature,cost\n" + costs)
        options["costs"] = folder / "costs.csv"
    return SPEC.data.load({"path": folder / "rows.csv", **options})


def test_a_table_is_split_by_class_and_standardised_by_its_training_rows(tmp_path, frame):
    data = load(tmp_path, frame.assign(id="x"), "Dose,2.5\nsite,0\nage,1\n", ignore=["id"])
    splits = (data.train, data.validation, data.test)
    assert [list(np.bincount(split.labels)) for split in splits] == [[6, 12], [2, 4], [2, 4]]
    assert (data.class_names, list(data.costs)) == (["ill", "well"], [1, 2.5, 0])
    np.testing.assert_allclose(np.nanmean(data.train.features, 0), 0, atol=1e-6)
    np.testing.assert_allclose(np.nanstd(data.train.features, 0), [1, 1, 0], atol=1e-6)
    rows = np.concatenate([split.features for split in splits]) * data.std + data.mean
    expected = frame.sort_values("age").iloc[:, :3]
    np.testing.assert_allclose(rows[rows[:, 0].argsort()], expected, atol=1e-4)
    assert np.isfinite(SPEC.build([tiny(SPEC.name).params], data, 0).step()[0]["return"])


def test_parquet_and_a_european_spreadsheet_give_the_same_data(tmp_path, frame):
    clean = load(tmp_path, frame)
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.loc[0, "label"] = "Ill "
    frame.to_csv(tmp_path / "excel.csv", sep=";", decimal=",", encoding="utf-8-sig", index=False)
    for name in ("rows.parquet", "excel.csv"):
        found = SPEC.data.load(tmp_path / name)
        np.testing.assert_array_equal(found.train.features, clean.train.features)
        np.testing.assert_array_equal(found.train.labels, clean.train.labels)


@pytest.mark.parametrize(
    ("change", "costs", "message"),
    [
        ({"label": "ill"}, None, "2 to 1,000 classes, not 1"),
        ({"label": ["a", "b"] * 14 + ["a", ""]}, None, "rows.csv:31: this row has no label"),
        ({"label": ["a", "b"] * 14 + ["a", "Total"]}, None, "rows.csv:31: the class 'Total' has 1"),
        ({"name": "Ann"}, None, "rows.csv:2: name: 'Ann' is not a number.* data.ignore"),
        ({}, "age,1\ndose,1\n", "costs.csv: the feature site has no cost"),
        ({}, "agee,1\n", "costs.csv:2: .* Did you mean age"),
        ({}, "age,1\nage,2\n", "costs.csv:3: age is listed twice"),
        ({}, "age,-1\n", "costs.csv:2: the cost of age must be 0 or more"),
    ],
)
def test_a_bad_table_is_refused(tmp_path, frame, change, costs, message):
    with pytest.raises(DataError, match=message):
        load(tmp_path, frame.assign(**change), costs)


@pytest.fixture
def original(tmp_path):
    for part, rows in {"train": 4, "val": 2, "test": 3}.items():
        columns = {0: np.arange(rows) * 2.0, 1: 7.0, "label": np.arange(rows) % 2}
        pd.DataFrame(columns).to_pickle(tmp_path / f"toy-{part}")
    meta = {"avg": [3.0, 7.0], "std": [2.0, 0.0], "cost": [0.2, 0.8]}
    pd.DataFrame(meta).to_pickle(tmp_path / "toy-meta")
    answers = {"train": [0, 1, 1, 1], "validation": [1, 1], "test": [0, 0, 1]}
    pd.DataFrame({k: pd.Series(v) for k, v in answers.items()}).to_pickle(tmp_path / "toy-hpc")
    return tmp_path / "toy-train"


def test_the_originals_frames_are_read_with_their_own_split_and_answers(original):
    data = SPEC.data.load(original)
    assert data.validation.features.tolist() == [[-1.5, 0], [-0.5, 0]]
    assert (list(data.test.labels), list(data.test.hpc)) == ([0, 1, 0], [0, 0, 1])
    assert list(data.costs) == [0.2, 0.8]
    learner = SPEC.build([{**tiny(SPEC.name).params, "hpc": True}], data, 0)
    assert learner.training.right[:, -1].tolist() == [1, 1, 0, 1]


def test_a_pickle_that_would_run_code_is_refused(original):
    class MakesAFile:
        def __reduce__(self):
            return open, (str(original.with_name("ran")), "w")

    original.with_name("toy-meta").write_bytes(pickle.dumps(MakesAFile()))
    with pytest.raises(DataError, match="toy-meta"):
        SPEC.data.load(original)
    assert not original.with_name("ran").exists()
