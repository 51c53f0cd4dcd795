import json
import resource
import shutil
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tuner
from benchmarks.inline import sweep_inline
from tests.toys import source
from tuner import store

SWEEP = source(
    "Walk",
    {"x": {"min": 0.0, "max": 1.0}},
    method="random",
    trials=6,
    passes=4,
    confirm={"top": 2, "seeds": 2},
    checkpoint_every=1e-9,
)


def outcomes(result):
    return [trial.record(history=True) for trial in result.records]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return sweep_inline(SWEEP, tmp_path_factory.mktemp("whole") / "s", workers=2)


@pytest.fixture
def copy(whole, tmp_path):
    return Path(shutil.copytree(whole.path, tmp_path / "copy"))


@settings(
    derandomize=True,
    deadline=None,
    max_examples=80,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.data())
def test_a_folder_cut_at_any_byte_opens_and_resumes_to_the_same_trials(whole, copy, data):
    shutil.rmtree(copy)
    shutil.copytree(whole.path, copy)
    files = sorted(path for path in copy.rglob("*") if path.is_file())
    file = data.draw(st.sampled_from(files) | st.just(copy / "log.jsonl"))
    content = file.read_bytes()
    kept = content[: data.draw(st.integers(0, len(content)))]
    file.write_bytes(kept)

    opened = tuner.load(copy)
    finished = [record for record in outcomes(opened) if record["state"] != "running"]
    assert all(record in outcomes(whole) for record in finished)
    lines = (copy / "log.jsonl").read_bytes().split(b"\n")[:-1]
    ends = [e for e in map(json.loads, lines) if e["event"] == "end" and e["run"].isdigit()]
    assert len(finished) == len(ends)

    resumed = sweep_inline(SWEEP, copy)
    assert outcomes(resumed) == outcomes(whole)
    assert resumed.confirmation.record() == whole.confirmation.record()


def test_a_torn_record_and_a_stale_lock_are_each_mentioned(whole, copy, command):
    with (copy / "log.jsonl").open("a") as log:
        log.write('{"event":"start","num')
    (copy / "lock").write_text("process 1 on elsewhere\n")
    assert "torn" in command("trials", copy)[2]
    code, _, err = command("resume", copy)
    assert (code, "torn" in err, "stale lock: process 1 on elsewhere" in err) == (0, True, True)
    assert outcomes(tuner.load(copy)) == outcomes(whole)


def test_a_second_writer_is_refused_and_status_tells_running_from_dead(inline, command):
    killed = inline(SWEEP, until=lambda stored: len(stored.runs) > 2)
    assert killed.status == "dead"
    with store.Writer(killed.stored.folder):
        assert tuner.load(killed.path).status == "running"
        code, _, err = command("resume", killed.path)
    assert (code, "already running" in err) == (2, True)


def test_a_full_disk_loses_nothing_and_says_how_to_go_on(whole, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000, limits[1]))
    try:
        with pytest.raises(tuner.TunerError, match=r"disk is full.*tuner resume"):
            sweep_inline(SWEEP, tmp_path / "s")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    cut = tuner.load(tmp_path / "s")
    assert (cut.stored.notes, cut.counts["complete"] > 0) == ([], True)
    assert outcomes(sweep_inline(SWEEP, tmp_path / "s")) == outcomes(whole)


def test_a_newer_format_is_refused_by_name(copy, command):
    (copy / "meta.json").write_text('{"format": 3}')
    for verb in ("trials", "resume"):
        code, _, err = command(verb, copy)
        assert (code, "has format 3" in err) == (2, True)


def test_nothing_is_overwritten(copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [store.Folder.create("../a b").path.relative_to(tmp_path) for _ in range(2)]
    assert names == [Path("sweeps/a-b"), Path("sweeps/a-b-2")]
    with pytest.raises(tuner.InputError, match="not empty"):
        store.Folder.create("a", copy)
