import csv
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trainables import DataError, files
from trainables.tables import read_table

CLEAN = "width,mass,label\n1.5,1200,café\n-0.25,,tea\n3,45.5,tea\n"
NUMBERS = [[1.5, 1200], [-0.25, np.nan], [3, 45.5]]
LABELS = ["café", "tea", "tea"]
seeded = settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


def saved(folder, content, name="table.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_is_the_clean_table(path):
    table = read_table(path)
    np.testing.assert_array_equal(table.numbers(["width", "mass"]), NUMBERS)
    assert table.texts("label") == LABELS
    assert len(table.columns) == 3


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n") + ",,,,\n",
        CLEAN.replace(",", ", "),
        CLEAN.replace("-", "−"),
        CLEAN.replace(",,", ",N/A,"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("width,mass", " Width ,MASS"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Drinks of 2024,,\n\n" + CLEAN,
        ",width,mass,label\n0,1.5,1200,café\n1,-0.25,,tea\n2,3,45.5,tea\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert_is_the_clean_table(saved(tmp_path, content))


def test_parquet_and_json_lines_read_like_csv(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    frame.to_parquet(tmp_path / "table.parquet")
    frame.to_json(tmp_path / "table.jsonl", orient="records", lines=True)
    assert_is_the_clean_table(tmp_path / "table.parquet")
    assert_is_the_clean_table(tmp_path / "table.jsonl")


def test_text_stays_text(tmp_path):
    table = read_table(saved(tmp_path, 'text\tlabel\n"so bad , so good\t007\nNA\t1.0\n'))
    assert table.texts("text") == ['"so bad , so good', "NA"]
    assert table.texts("label") == ["007", "1.0"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "t.csv: there are no rows"),
        ("t.csv", "a,b\n1,あ、い\n".encode("shift_jis"), "Save it in UTF-8"),
        ("t.csv", "a,b\n1,2\n".encode("utf-16-le"), "Save it in UTF-8"),
        ("t.csv", "a,b\n", "t.csv: there are no rows"),
        ("t.csv", "a,a\n1,2\n", "two columns are called a"),
        ("t.csv", "aa,b\n1,2\n", "no column is called a. Did you mean aa?"),
        ("t.csv", "a,b\n1,2\n\n#DIV/0!,3\n", "t.csv:4: a: '#DIV/0!' is not a number"),
        ("t.csv", "a,b\n91.50%,2\n", "t.csv:2: a: '91.50%' is a percentage"),
        ("t.csv", "a,b\n1,2\ninf,3\n", "t.csv:3: a is infinite"),
        ("t.csv", "a;b\n1,234;2\n5;6\n", "t.csv:2: a: '1,234' could be a decimal or thousands"),
        ("t.csv", "a,b\n1,2\n1,2,3\n4,5\n", "t.csv:3: cell 3 has no name"),
        ("t.csv", 'a,b\n1,2\n1,"2\n3,4\n', "t.csv:3: .* quotation mark"),
        ("t.xlsx", b"PK\x03\x04\x00\x00\x08\x00\x00", "not a text file"),
        ("t.parquet", "a,b\n1,2\n", "not a readable Parquet file"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "t.jsonl:2: this line is not JSON"),
        ("t.jsonl", "[1]\n", "t.jsonl:1: each line must be one JSON object"),
        ("t.jsonl", json.dumps({"a": 10**400}), "t.jsonl:1: a"),
    ],
)
def test_a_bad_table_is_refused_with_its_place_and_cause(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        read_table(saved(tmp_path, content, name)).numbers(["a"])


def test_a_missing_or_oversized_file_is_refused(tmp_path):
    with pytest.raises(DataError, match="No such file"):
        read_table(tmp_path / "t.csv")
    with (tmp_path / "t.csv").open("wb") as sparse:
        sparse.truncate(files.MAX_BYTES + 1)
    with pytest.raises(DataError, match="larger than the limit"):
        read_table(tmp_path / "t.csv")


@seeded
@given(
    rows=st.lists(
        st.tuples(st.text('ab é’,;|"\t\n', max_size=8).map(str.strip), st.floats(-1e9, 1e9)),
        min_size=1,
        max_size=6,
    ),
    separator=st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_comes_back(tmp_path, rows, separator):
    with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("text", "x"), *rows])
    table = read_table(tmp_path / "t.csv")
    assert list(zip(table.texts("text"), table.numbers(["x"])[:, 0], strict=True)) == rows


@seeded
@given(
    words=st.lists(st.sampled_from(["café", "£5", "°C", "µm", "–", "€", "½", "1.5"]), min_size=1),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_text_with_few_letters_is_read_in_the_encoding_that_wrote_it(tmp_path, words, encoding):
    text = ",".join(words)
    assert files.read_text(saved(tmp_path, text.encode(encoding))) == text


@seeded
@given(
    content=st.binary(max_size=30) | st.text('a1.,;"\t\n {}:', max_size=30),
    name=st.sampled_from(["t.csv", "t.jsonl"]),
)
def test_any_file_is_read_or_refused(tmp_path, content, name):
    try:
        table = read_table(saved(tmp_path, content, name))
        assert table.numbers(table.columns).shape == (len(table), len(table.columns))
    except DataError as error:
        assert name in str(error)
