"""Every built-in under a stock `tune.Tuner`, with nothing of the service."""

import pytest

import trainables
from tests.trainables.built_ins import curve, scores, tiny

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module")
def results(cluster, tmp_path_factory):
    """One Tuner and one actor for all: a new actor spends seconds on importing torch."""
    from ray import tune

    class AnyBuiltIn(tune.Trainable):
        """Becomes the class that `trainables.get` gives for the trial's name."""

        def setup(self, config):
            self.inner = object.__new__(trainables.get(config["name"]))
            self.inner.setup(config["config"])

        def step(self):
            return self.inner.step()

        def reset_config(self, config):
            self.inner.cleanup()
            self.setup(config)
            return True

    def fit(trainable, space):
        grid = tune.Tuner(
            trainable,
            param_space=space,
            tune_config=tune.TuneConfig(reuse_actors=True, max_concurrent_trials=1),
            run_config=tune.RunConfig(
                storage_path=str(tmp_path_factory.mktemp("tune")),
                verbose=0,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        ).fit()
        assert not grid.errors
        return grid

    def config(name):
        return {**tiny(name).params, "data": tiny(name).data, "passes": 2}

    trials = [{"name": name, "config": config(name)} for name in trainables.names()]
    return {
        result.config["name"]: result.metrics
        for result in fit(AnyBuiltIn, tune.grid_search(trials))
    }


@pytest.mark.parametrize("name", trainables.names())
def test_tune_reports_the_learners_own_curve(results, name):
    assert results[name]["pass"] == 2
    assert results[name]["done"]
    assert scores(name, results[name]) == pytest.approx(curve(name)[1], rel=1e-4)
