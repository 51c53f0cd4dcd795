"""SIGTERM to every process of a job at once, as SLURM sends it."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

import tuner

FORKING = """
import multiprocessing, time
def fit(params):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[60])
    child.start()
    child.terminate()
    child.join(20)
    return {"loss": child.exitcode}
"""


def test_programs_that_end_on_the_signal_have_neither_failed_nor_finished(tmp_path):
    shutil.copy(Path(__file__).with_name("walker.py"), tmp_path)
    (tmp_path / "slow").touch()
    (tmp_path / "s.yaml").write_text(
        "{program: walker.py, metric: loss, method: grid, resources: {cpu: 0.5},"
        " parameters: {x: {values: [1, 2]}}}"
    )
    command = [sys.executable, "-m", "tuner", "sweep", "s.yaml", "--engine", "local"]
    variables = {"HOME": str(tmp_path), "SLURM_JOB_ID": "7"}
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables) as driver:
        started = set()
        while len(started) < 2:
            assert driver.poll() is None
            time.sleep(0.1)
            diary = "".join(file.read_text() for file in tmp_path.glob("diary-*"))
            started = {line[0] for line in diary.splitlines()}
        # In the grace time before a pre-emption, the driver itself gets no signal.
        for process in reversed(psutil.Process(driver.pid).children(recursive=True)):
            process.terminate()
    assert driver.returncode == 130
    assert [trial.state for trial in tuner.load(tmp_path / "sweeps/s").records] == ["running"] * 2


def test_a_child_that_a_run_forks_still_ends_on_the_signal(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    (tmp_path / "forking.py").write_text(FORKING)
    sweep = {"folder": str(tmp_path), "trainable": "forking.py:fit", "metric": "loss"}
    result = tuner.sweep(sweep, parameters={"x": 1}, out=tmp_path / "s", engine="local")
    assert result.best.value == -15
