"""Real W&B runs, offline only. They are read back from the files that `wandb sync` would upload."""

import json
import sys

import pytest

import tuner
from tests.usercode.running import write

TRAIN = """
    import time, wandb

    def train():
        wandb.login()
        with wandb.init(project="lab", tags=["own"], mode="disabled", config={"x": 9}) as run:
            for epoch in range(4):
                wandb.log({"loss": run.config.x + 1 / (epoch + 1)})
                time.sleep(0.2)
            run.summary["note"] = 7

    if __name__ == "__main__":
        train()
"""


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{kind}_DIR", str(tmp_path / "home"))


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def offline_runs(folder):
    """Return by name what each run has recorded."""
    from wandb.proto.wandb_internal_pb2 import Record

    runs = {}
    for file in folder.glob("wandb/offline-run-*/*.wandb"):
        content, at, records, pieces = file.read_bytes(), 7, [], b""
        # It is a LevelDB log after a header: checksum, length, kind, data, in blocks of 32 KB.
        while at + 7 <= len(content):
            length, kind = int.from_bytes(content[at + 4 : at + 6], "little"), content[at + 6]
            pieces, at = pieces + content[at + 7 : at + 7 + length], at + 7 + length
            at += room if (room := -at % 32768) < 7 else 0
            if kind in (1, 4):
                records, pieces = [*records, Record.FromString(pieces)], b""
        (run,) = (record.run for record in records if record.HasField("run"))
        updates = [*run.config.update, *(item for r in records for item in r.config.update)]
        assert run.display_name not in runs
        runs[run.display_name] = {
            "run": run,
            "config": values(updates),
            "rows": [
                values(record.history.item) for record in records if record.HasField("history")
            ],
            "summary": values(item for record in records for item in record.summary.update),
            "exit": [record.exit.exit_code for record in records if record.HasField("exit")],
        }
    return runs


@pytest.mark.parametrize("code", [{"program": "train.py"}, {"trainable": "train.py:train"}])
def test_each_run_keeps_its_own_logging_even_if_it_is_pruned(code, inline, tmp_path):
    write(tmp_path, "train.py", TRAIN)
    source = {
        **code,
        "name": "demo",
        "folder": tmp_path,
        "metric": "loss",
        "method": "grid",
        "parameters": {"x": {"values": [1, 2]}},
        "early_terminate": {"type": "hyperband", "min_iter": 2},
        "wandb": {"mode": "offline", "tags": ["swept"]},
    }
    result = inline(source, tmp_path / "demo-2")
    assert [(t.state, t.value) for t in result.records] == [("complete", 1.25), ("pruned", 2.5)]
    runs = offline_runs(result.path)
    assert runs.keys() == {"trial-0", "trial-1"}
    for trial in result.records:
        kept = runs[f"trial-{trial.number}"]
        assert (kept["run"].run_group, kept["run"].project) == ("demo-2", "lab")
        assert (set(kept["run"].tags), kept["exit"]) == ({"own", "swept"}, [0])
        assert kept["config"]["x"] == trial.params["x"]
        losses = [row["loss"] for row in trial.history]
        assert [row["loss"] for row in kept["rows"]][: len(losses)] == losses
    assert runs["trial-0"]["summary"]["note"] == 7


def test_code_that_never_calls_wandb_is_copied_there_once(tmp_path):
    write(tmp_path, "train.py", "def fit(params):\n    yield 5\n    yield params['x']\n")
    source = {"trainable": "train.py:fit", "folder": tmp_path, "metric": "loss", "project": "lab"}
    source |= {"parameters": {"x": {"min": 0.0, "max": 1.0}}, "method": "random", "trials": 1}
    tuner.sweep(source, wandb="offline", engine="local", out=tmp_path / "out")
    result = tuner.resume(tmp_path / "out", trials=2)
    runs = offline_runs(result.path)
    assert len({(kept["run"].run_group, kept["run"].project) for kept in runs.values()}) == 1
    for trial in result.records:
        kept = runs[f"trial-{trial.number}"]
        assert [row["loss"] for row in kept["rows"]] == [5, trial.params["x"]]
        assert kept["run"].project == "lab"


def test_a_missing_package_is_named_before_the_sweep_runs(monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    (warning,) = tuner.config.load("svrg", {"wandb": "offline"}).warnings
    assert "pip install wandb" in warning
