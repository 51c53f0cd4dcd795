"""Every built-in under a stock `tune.Tuner`, with nothing of the service."""

import pytest

import trainables
from tests.trainables.built_ins import curve, scores, tiny

pytestmark = pytest.mark.ray


def fit(trainable, space, folder):
    from ray import tune

    grid = tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=1),
        run_config=tune.RunConfig(storage_path=str(folder), verbose=0),
    ).fit()
    assert not grid.errors
    return grid


def config(name):
    return {**tiny(name).params, "data": tiny(name).data, "passes": 2}


@pytest.fixture(scope="module")
def results(cluster, tmp_path_factory):
    """A Tuner takes one class, and a new actor spends seconds on imports. So all share one."""
    from ray import tune

    class AnyBuiltIn(tune.Trainable):
        """Passes every call on to the class that `trainables.get` gives for the trial's name."""

        def setup(self, config):
            self.inner = object.__new__(trainables.get(config["name"]))
            self.inner.setup(config["config"])

        def step(self):
            return self.inner.step()

        def save_checkpoint(self, checkpoint_dir):
            self.inner.save_checkpoint(checkpoint_dir)

        def reset_config(self, config):
            self.inner.cleanup()
            self.setup(config)
            return True

    trials = [{"name": name, "config": config(name)} for name in trainables.names()]
    grid = fit(AnyBuiltIn, tune.grid_search(trials), tmp_path_factory.mktemp("tune"))
    return {result.config["name"]: result.metrics for result in grid}


@pytest.mark.parametrize("name", trainables.names())
def test_tune_reports_the_learners_own_curve(results, name):
    assert results[name]["pass"] == 2
    assert results[name]["done"]
    assert scores(name, results[name]) == pytest.approx(curve(name)[1], rel=1e-4)


def test_the_class_itself_runs_and_a_reused_actor_starts_afresh_after_divergence(cluster, tmp_path):
    from ray import tune

    space = {**config("reinforce"), "lr": tune.grid_search([1e30, 1e-3])}
    grid = fit(trainables.get("reinforce"), space, tmp_path)
    huge, usual = sorted((result.metrics for result in grid), key=lambda found: found["pass"])
    assert huge["diverged"]
    assert huge["pid"] == usual["pid"]
    assert scores("reinforce", usual) == pytest.approx(curve("reinforce")[1], rel=1e-4)
