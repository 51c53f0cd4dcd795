"""`format-1` is a real folder: finished, extended, then killed. Never edit or regenerate it."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tuner
from tuner.reporting.export import weights

HERE = Path(__file__).parent
EXPECTED = json.loads((HERE / "format-1.json").read_text())


def test_it_opens_whole():
    result = tuner.load(HERE / "format-1")
    assert [trial.record(history=True) for trial in result.records] == EXPECTED["trials"]
    assert (result.status, result.stored.budget, result.stored.notes) == ("dead", 10, [])
    assert result.confirmation.estimate.mean == pytest.approx(EXPECTED["confirmed_mean"])
    assert np.load(io.BytesIO(weights(result)))["theta"].tolist() == EXPECTED["theta"]


@pytest.mark.ray
def test_it_resumes_from_its_running_checkpoints(cluster, tmp_path):
    result = tuner.resume(shutil.copytree(HERE / "format-1", tmp_path / "copy"))
    assert (len(result.records), result.counts["running"]) == (10, 0)
    for old, new in zip(EXPECTED["trials"], result.records, strict=False):
        assert new.history[: len(old["history"])] == old["history"]
        if old["state"] == "running" and new.state == "complete":
            alone = tuner.run({**result.sweep.source, "parameters": new.params})
            assert new.value == pytest.approx(alone.value, rel=1e-9)
