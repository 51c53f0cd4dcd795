"""Sweeps on a Ray that others run: it has an autoscaler, and takes jobs."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

import tuner
from tests.engines.recording import python_path, recorded, recorded_environment
from tuner.inputs.code_upload import CodeUpload

pytestmark = pytest.mark.slow_cluster

PATIENCE = 240
TRAIN = """
import os, pathlib, time, ray

def fit(params):
    node = ray.get_runtime_context().get_node_id()
    seen = pathlib.Path(params["seen"])
    (seen / node).touch()
    while len(list(seen.iterdir())) < params["nodes"]:
        time.sleep(0.1)
    return params["x"] + float(pathlib.Path("offset.txt").read_text())
"""


@dataclass
class Head:
    process: subprocess.Popen
    environment: dict
    address: str
    dashboard: str

    def cpus(self):
        print(file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


@pytest.fixture(scope="module")
def head(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    variables = recorded_environment(home, PYTHONPATH=python_path(Path(__file__).parent))
    command = [sys.executable, "-P", Path(__file__).with_name("autoscaling_head.py")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=variables, text=True, **pipes) as process:
        yield Head(process, variables, *json.loads(process.stdout.readline()))
    assert set(recorded(home)) <= {"config read"}


def project(tmp_path, nodes):
    """Each trial waits until trials have run on that many nodes."""
    (folder := tmp_path / "project").mkdir()
    (tmp_path / "seen").mkdir()
    (folder / "train.py").write_text(TRAIN)
    (folder / "offset.txt").write_text("10")
    parameters = {"x": {"values": [3, 1, 2]}, "seen": str(tmp_path / "seen"), "nodes": nodes}
    sweep = {"trainable": "train.py:fit", "metric": "loss", "method": "grid"}
    (folder / f"with-{nodes}.yaml").write_text(json.dumps({**sweep, "parameters": parameters}))
    return folder


def run(head, folder, *command):
    done = subprocess.run(
        command, cwd=folder, env=head.environment, capture_output=True, text=True, timeout=PATIENCE
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_the_cluster_grows_from_zero_and_shrinks_again(head, tmp_path):
    folder = project(tmp_path, nodes=2)
    assert head.cpus() == 0
    sweep = [sys.executable, "-m", "tuner", "sweep", "with-2.yaml", "--address", head.address]
    assert "waits for one" in run(head, folder, *sweep)
    assert [trial.value for trial in tuner.load(folder / "sweeps/with-2").records] == [13, 11, 12]
    give_up = time.monotonic() + PATIENCE
    while head.cpus():
        assert time.monotonic() < give_up
        time.sleep(1)


@pytest.mark.parametrize("flags", [[], ["--address", "auto"]], ids=["plain", "auto"])
def test_a_submitted_job_runs_on_its_cluster_and_its_results_outlive_it(head, tmp_path, flags):
    submit = [Path(sys.executable).with_name("ray"), "job", "submit", "--address", head.dashboard]
    misled = ["env", "RAY_ADDRESS=127.0.0.1:9"]  # Ray's guess can be wrong beside a second Ray.
    sweep = [*misled, sys.executable, "-m", "tuner", "sweep", "with-1.yaml", *flags]
    run(head, project(tmp_path, nodes=1), *submit, "--working-dir", ".", "--", *sweep)
    folders = sorted(
        Path(head.environment["HOME"], "sweeps").iterdir(), key=lambda f: f.stat().st_mtime
    )
    assert [trial.value for trial in tuner.load(folders[-1]).records] == [13, 11, 12]
    (node,) = (tmp_path / "seen").iterdir()
    assert node.name.startswith("ffff")  # The autoscaler's nodes have such ids.


def test_a_worker_that_cannot_see_the_heads_working_directory_uses_its_own_copy(tmp_path):
    on_head, on_worker = tmp_path / "head", tmp_path / "worker"
    paths = CodeUpload.already_uploaded(on_head).mapper(on_head / "project", on_worker)
    assert paths.moved(str(on_head / "data/x.csv")) == str(on_worker / "data/x.csv")
