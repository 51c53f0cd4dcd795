import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tuner.usercode.printed import LineReader

read = LineReader(["loss", "top 1 (%)"]).read

ROWS = st.dictionaries(
    st.from_regex(r"[a-z][a-z0-9_/.-]{0,8}", fullmatch=True), st.floats(allow_nan=False), max_size=4
)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "epoch 3: loss=0.5, val/acc = 93.5% (lr=1e-3)",
            {"loss": 0.5, "val/acc": 93.5, "lr": 1e-3},
        ),
        ("Final loss=-.5.", {"loss": -0.5}),
        ("\x1b[32mloss\x1b[0m=\x1b[1m2\x1b[0m", {"loss": 2}),
        ("loss=tensor(0.25, grad_fn=<X>) a=np.float32(2.0)", {"loss": 0.25, "a": 2}),
        ("top 1 (%)=70", {"top 1 (%)": 70}),
        ("val_loss=1 loss_2=2", {"val_loss": 1, "loss_2": 2}),
        ("loss=-Infinity", {"loss": -math.inf}),
        ("--loss=3 loss==3 loss=info loss=1.2.3 loss=1,5 loss=3/10 loss=5s loss=1e", {}),
        ('{"loss": 1', {}),
        ("[1, 2]", {}),
    ],
)
def test_lines(line, expected):
    assert read(line) == expected


def test_nan_is_read_so_that_divergence_is_seen():
    assert math.isnan(read("loss=nan")["loss"])
    assert math.isnan(read('{"loss": NaN}')["loss"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(ROWS, st.sampled_from([" ", ", ", ",", "\t", " | "]))
def test_what_python_prints_is_read_back(row, separator):
    assert read(json.dumps(row)) == row
    assert read(separator.join(f"{name}={value}" for name, value in row.items())) == row


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text('{}[]":=.,-e1 an\x1b'))
def test_any_line_gives_a_dict(line):
    assert isinstance(read(line), dict)


@pytest.mark.parametrize("piece", ["a", "a=1", "1.", '{"a":'])
def test_long_odd_lines_give_nothing(piece):
    assert read(piece * 100_000 + "x") == {}
