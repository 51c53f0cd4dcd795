"""Trials that start Ray tasks and actors."""

import json
import subprocess
import sys

import pytest

import tuner
from tests.engines.recording import recorded_environment

pytestmark = pytest.mark.ray

TRAIN = """
import gc, ray
from helper import square

@ray.remote(num_cpus=1)
class Adder:
    def add(self, values):
        return sum(values)

def fit(params):
    ray.init()
    squares = ray.get([ray.remote(square).remote(n) for n in range(params["x"])])
    adders = [Adder.remote() for _ in range(params["actors"])]
    totals = ray.get([adder.add.remote(squares) for adder in adders])
    if params["litter"]:
        gc.disable()
        adders.append(adders)
    ray.shutdown()
    return totals[0]
"""


def sweep_file(tmp_path, actors=1, litter=False):
    (tmp_path / "train.py").write_text(TRAIN)
    (tmp_path / "helper.py").write_text("def square(n):\n    return n * n\n")
    parameters = {"x": {"values": [3, 4]}, "actors": actors, "litter": litter}
    sweep = {"trainable": "train.py:fit", "metric": "loss", "method": "grid"}
    (tmp_path / "s.yaml").write_text(json.dumps({**sweep, "parameters": parameters}))
    return tmp_path / "s.yaml"


@pytest.mark.parametrize("litter", [False, pytest.param(True, marks=pytest.mark.slow_cluster)])
def test_tasks_and_actors_run_on_the_trials_own_cpu(cluster, tmp_path, litter):
    result = tuner.sweep(sweep_file(tmp_path, litter=litter), out=tmp_path / "s", workers=1)
    assert [trial.value for trial in result.records] == [0 + 1 + 4, 0 + 1 + 4 + 9]


@pytest.mark.slow_cluster
def test_a_trial_that_waits_for_more_cpus_than_it_has_is_named(tmp_path):
    command = [sys.executable, "-m", "tuner", "sweep", sweep_file(tmp_path, 2), "--workers", "1"]
    variables = recorded_environment(tmp_path)
    with subprocess.Popen(
        command, cwd=tmp_path, env=variables, stderr=subprocess.PIPE, text=True
    ) as driver:
        try:
            warning = next(line for line in driver.stderr if line.startswith("warning"))
        finally:
            driver.terminate()
    assert "its Ray actor Adder" in warning
    assert "share the 1 CPU of `resources`" in warning
