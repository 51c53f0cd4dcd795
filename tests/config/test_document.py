import contextlib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tuner import InputError, config
from tuner.config.document import parse, to_yaml

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
words = st.sampled_from(["no", "on", "010", "1e-5", "null", "~", "1_000", "2024-01-01", "a: b"])
text = words | st.text(st.characters(codec="utf-8", exclude_categories=["C", "Zl", "Zp"]))
plain = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=8,
)


def test_numbers_are_numbers_and_words_are_words():
    read = parse("[1e-5, 1E3, .5, 010, 20_000, no, on, y, '1e-3', 12:30, 2024-01-01, True]", "x")
    expected = [1e-5, 1000.0, 0.5, 10, 20000, "no", "on", "y", "1e-3", "12:30", "2024-01-01", True]
    assert [(type(v), v) for v in read.content] == [(type(v), v) for v in expected]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(encoding):
    saved = "name: é\r\nbase: &b {a: 1}\r\nmore:\r\n  <<: *b\r\n  c: 2\r\n".encode(encoding)
    assert parse(saved, "x").content == {"name": "é", "base": {"a": 1}, "more": {"a": 1, "c": 2}}


@seeded
@given(st.dictionaries(st.just("k"), plain, min_size=1))
def test_what_we_write_reads_back_the_same_here_and_in_pyyaml(content):
    written = to_yaml(content)
    assert repr(parse(written, "x").content) == repr(content)
    assert yaml.safe_load(written) == content


@seeded
@given(st.binary(max_size=40) | st.text("ab: -[]{},&*!|>'\"#%?\n\t1", max_size=40))
def test_any_bytes_parse_or_get_an_input_error(raw):
    try:
        assert parse(raw, "x").name == "x"
    except InputError as error:
        assert str(error).startswith("x")


ENTRY_KEYS = ["min", "max", "log", "step", "q", "values", "value", "when", "or_zero", "parameters"]
TOP_KEYS = list(config.settings.Settings.model_fields)
small = st.sampled_from([0, 1, 2, -1, 0.5, 1e300, True, None, "", "x", [], [1, 2], {}, {"a": 1}])


@settings(seeded, max_examples=600)
@given(
    st.dictionaries(st.sampled_from(TOP_KEYS), small, max_size=1),
    st.dictionaries(st.sampled_from(ENTRY_KEYS), small, max_size=4),
)
def test_any_settings_load_and_reload_the_same_or_get_an_input_error(top, entry):
    with contextlib.suppress(InputError):
        sweep = config.load({"trainable": "svrg", "parameters": {"rho": entry}, **top})
        try:
            again = config.load(sweep.source)
        except InputError as error:
            raise AssertionError(sweep.source) from error
        assert (again.source, again.space) == (sweep.source, sweep.space)
