"""Existing Ray Tune code. Nothing here starts Ray."""

import random

import pytest

from tests.usercode.running import function, in_turns, rest, rows, started
from trainables import Failed, states

REPORTS = """
import os, random, tempfile
from ray import tune
def fit(config):
    assert tune.get_checkpoint() is None and os.path.isdir(tune.get_context().get_trial_dir())
    for n in range(1, 100):
        with tempfile.TemporaryDirectory() as folder:
            open(f"{folder}/n.txt", "w").write(str(n))
            metrics = {"val": {"loss": random.random()}, "done": n == 3}
            tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))
"""

CLASSES = """
import os, random
from ray import tune
class AsDict(tune.Trainable):
    def setup(self, config): self.x = config["x"]
    def step(self):
        assert os.path.isdir(self.logdir) and "ray_results" not in self.logdir
        self.x += random.random()
        return {"loss": self.x, "done": self.iteration == 3}
    def save_checkpoint(self, folder): return {"x": self.x}
    def load_checkpoint(self, saved): self.x = saved["x"]
    def cleanup(self): open("cleaned", "w")
class AsFiles(AsDict):
    def save_checkpoint(self, folder): open(f"{folder}/x", "w").write(repr(self.x))
    def load_checkpoint(self, folder): self.x = float(open(f"{folder}/x").read())
class OnlyPickles(AsDict):
    def save_checkpoint(self, folder): return {"x": object()}
class NoCheckpoint(tune.Trainable):
    def step(self): return 1
"""


def draws(seed):
    generator = random.Random(seed)
    return [{"val/loss": generator.random()} for _ in range(3)]


def test_tune_report_gives_passes_and_the_last_checkpoint(tmp_path):
    with started(function(tmp_path, REPORTS, objectives=("val/loss",))) as cohort:
        assert rest(cohort) == draws(0)
        assert cohort.weights(0) == {"n.txt": b"3"}


def test_each_seed_hears_its_own_reports(tmp_path):
    from ray.train._internal.session import get_session

    spec = function(tmp_path, REPORTS, objectives=("val/loss",))
    assert in_turns(spec, [1, 2], 3) == [draws(1), draws(2)]
    assert get_session() is None


@pytest.mark.parametrize("name", ["AsDict", "AsFiles"])
def test_a_trainable_goes_on_from_its_checkpoint_with_the_same_curve(tmp_path, name):
    spec = function(tmp_path, CLASSES, name)
    with started(spec, {"x": 1}) as first:
        first.step()
        saved = states.to_bytes(first.state(0))
        expected = [first.step() for _ in range(3)]
    assert [row["done"] for (row,) in expected] == [False, False, True]
    with started(spec, {"x": 1}) as second:
        second.load([states.from_bytes(saved)])
        assert [second.step() for _ in range(3)] == expected
    assert (tmp_path / "cleaned").exists()


@pytest.mark.parametrize("name", ["OnlyPickles", "NoCheckpoint"])
def test_a_trainable_may_have_no_state(tmp_path, name):
    with started(function(tmp_path, CLASSES, name), {"x": 1}) as cohort:
        assert cohort.state(0) is None


def test_a_step_must_give_a_dict(tmp_path):
    with pytest.raises(Failed, match="not a dict"):
        rows(function(tmp_path, CLASSES, "NoCheckpoint"))


def test_a_checkpoint_cannot_write_outside_its_folder(tmp_path):
    state = {"iteration": 1, "files": {str(tmp_path / "outside"): b""}}
    spec = function(tmp_path, CLASSES, "AsFiles")
    with started(spec, {"x": 1}) as cohort, pytest.raises(Failed, match="outside"):
        cohort.load([state])
    assert not (tmp_path / "outside").exists()
