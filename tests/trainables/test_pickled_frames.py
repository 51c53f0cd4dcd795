import pickle
import struct
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainables import DataError
from trainables.pickled_frames import read_frame

FRAMES = Path(__file__).parent / "frames"
VERSIONS = ["1.0.5", "1.2.5", "1.3.0", "1.5.3", "2.2.3", "3.0.0", "3.1.2"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("frames") / "frame.pkl"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_row_of_facts_from_each_pandas(version):
    frame = read_frame(FRAMES / f"info-{version}.pkl")
    assert frame.columns == ["num_data", "nFeatures", "gamma", "env", "rbf", "seed"]
    assert [array.tolist() for array in frame.arrays] == [[6], [2], [0.9], ["toy"], [True], [None]]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_table_from_each_pandas(version):
    frame = read_frame(FRAMES / f"table-{version}.pkl")
    assert frame.index == ["age", "größe", "pulse"]
    assert [array.dtype for array in frame.arrays] == ["f8", "i8", "f8", "f4"]
    np.testing.assert_array_equal(frame["avg"], [0.5, np.nan, -2])
    np.testing.assert_array_equal(frame.arrays[1:], [[1, 2, 3], [1, 2, 4], [1, 2, 3]])


COLUMNS = st.one_of(
    st.lists(cell, min_size=4, max_size=4)
    for cell in (st.floats(), st.integers(-(2**63), 2**63 - 1), st.booleans(), st.text(max_size=4))
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    st.dictionaries(st.text(max_size=4), COLUMNS, min_size=1, max_size=6),
    st.sampled_from([slice(None), slice(1, 3), slice(None, None, -2), [2, 0, 1], []]),
    st.integers(0, pickle.HIGHEST_PROTOCOL),
)
def test_agrees_with_pandas(path, columns, rows, protocol):
    original = pd.DataFrame(columns).iloc[rows]
    original.to_pickle(path, protocol=protocol)
    frame = read_frame(path)
    assert (frame.columns, frame.index) == (list(original.columns), list(original.index))
    for name in columns:
        np.testing.assert_array_equal(frame[name], original[name].to_numpy())


@pytest.mark.parametrize("order", "CF")
def test_a_matrix_in_either_memory_order(path, order):
    values = np.arange(12.0).reshape(4, 3).copy(order)
    pd.DataFrame(values, copy=False).to_pickle(path)
    np.testing.assert_array_equal(np.column_stack(read_frame(path).arrays), values)


def test_numpy_scalars_containers_and_missing_text(path):
    mixed = pd.Series([np.int64(3), np.float32(0.5), np.str_("é"), [1]], dtype=object)
    pd.DataFrame({"mixed": mixed, "text": pd.array(["a", None, "", "b"], "string")}).to_pickle(path)
    frame = read_frame(path)
    assert frame["mixed"].tolist() == [3, 0.5, "é", None]
    assert frame["text"].tolist() == ["a", None, "", "b"]


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_code_is_refused_by_name_and_not_run(tmp_path, protocol):
    class Code:
        def __reduce__(self):
            return exec, (f"open({str(tmp_path / 'ran')!r}, 'w').close()",)

    pd.DataFrame({"gamma": [Code()]}).to_pickle(tmp_path / "x.pkl", protocol=protocol)
    with pytest.raises(DataError, match=r"x\.pkl: refused, as it asks for \w+\.exec"):
        read_frame(tmp_path / "x.pkl")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps(pd.read_pickle), r"asks for pandas\.[\w.]*read_pickle"),
        (pickle.dumps(np.load), r"asks for numpy\.load"),
        (pickle.dumps({"gamma": 0.9}), "something other than a pandas frame"),
        (pickle.dumps(pd.DataFrame({"z": [1j]})), "not of numbers, truth values or text"),
        (b"gamma >>> 0.9", "not a pickled pandas frame"),
        (b"", "truncated"),
    ],
    ids=["pandas", "numpy", "dict", "complex", "text", "empty"],
)
def test_other_contents_are_refused(path, content, cause):
    path.write_bytes(content)
    with pytest.raises(DataError, match=cause):
        read_frame(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(DataError, match=r"no\.pkl: cannot be read"):
        read_frame(tmp_path / "no.pkl")


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(pd.DataFrame(index=range(10**9))),
        b"\x80\x04Nr" + struct.pack("<I", 10**9) + b".",
        b"\x80\x04\x8e" + struct.pack("<Q", 10**10) + b".",
        b"cbuiltins\nbytearray\n(I1000000000\ntR.",
    ],
    ids=["index", "memo", "length", "call"],
)
def test_a_small_file_cannot_take_much_memory(path, content):
    path.write_bytes(content)
    tracemalloc.start()
    try:
        with pytest.raises(DataError):
            read_frame(path)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


@settings(derandomize=True, deadline=None, max_examples=250, database=None)
@given(st.sampled_from(VERSIONS), st.integers(0, 900), st.binary(max_size=2), st.booleans())
def test_damage_gives_a_frame_or_a_message(path, version, at, patch, cut):
    whole = (FRAMES / f"table-{version}.pkl").read_bytes()
    path.write_bytes(whole[:at] + patch + (b"" if cut else whole[at + len(patch) :]))
    try:
        frame = read_frame(path)
    except DataError as error:
        assert str(error).startswith(str(path))
    else:
        assert not cut
        assert [len(array) for array in frame.arrays] == [len(frame.index)] * len(frame.columns)
