"""Samplers, pruners and ranges that come from Optuna, from Ray Tune or from the user."""

import json
import math
import random

import numpy as np
import optuna
import pytest
from optuna import distributions, pruners, samplers

import tuner
from tests.usercode.running import write
from tuner import config

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

SPACE = {"x": {"min": 0.0, "max": 1.0}, "kind": {"values": ["a", "b"]}}


def curve(params):
    for step in range(1, 10):
        yield {"score": math.sin(9 * params["x"] + step / 4) + step / 10}


BASE = {"trainable": curve, "metric": {"name": "score", "goal": "maximize"}, "parameters": SPACE}


def last(params):
    return list(curve(params))[-1]["score"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: samplers.TPESampler(seed=3, n_startup_trials=4),
        lambda: samplers.QMCSampler(independent_sampler=samplers.RandomSampler(0)),
        lambda: samplers.PartialFixedSampler({"kind": "b"}, samplers.RandomSampler(1)),
    ],
)
@pytest.mark.parametrize("by_run", [False, True])
def test_a_sampler_proposes_what_it_would_under_optuna(make, by_run, inline):
    def objective(trial):
        x, _ = trial.suggest_float("x", 0, 1), trial.suggest_categorical("kind", ["a", "b"])
        return last({"x": x})

    study = optuna.create_study(sampler=make(), direction="maximize")
    study.optimize(objective, 12)
    source = {**BASE, "trainable": objective, "parameters": None} if by_run else BASE
    result = inline(source, method=make(), trials=12)
    assert [trial.params for trial in result.records] == [trial.params for trial in study.trials]


def test_a_grid_sampler_ends_the_sweep_at_its_last_point(inline):
    grid = {"type": "optuna.samplers.GridSampler", "search_space": {"x": [0.1, 0.5], "kind": ["a"]}}
    result = inline(BASE, method=grid, trials=9, workers=2)
    assert sorted(trial.params["x"] for trial in result.records) == [0.1, 0.5]


@pytest.mark.parametrize(
    "make",
    [
        lambda: pruners.MedianPruner(n_startup_trials=2, n_warmup_steps=2),
        lambda: pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=2),
        lambda: pruners.HyperbandPruner(max_resource=9),
        lambda: pruners.PatientPruner(pruners.PercentilePruner(25, n_startup_trials=1), 1),
    ],
)
def test_a_pruner_stops_the_trials_that_it_would_under_optuna_even_after_a_resume(
    make, inline, tmp_path
):
    keys = {"method": "random", "trials": 20, "name": "same"}
    inline(BASE, tmp_path / "out", early_terminate=make(), until=lambda s: s.done == 9, **keys)
    trials = inline(BASE, tmp_path / "out", early_terminate=make(), **keys).records
    study = optuna.create_study(study_name="same/0", direction="maximize", pruner=make())
    for trial in trials:
        twin, stopped_at = study.ask(), 9
        for step, row in enumerate(curve(trial.params), 1):
            twin.report(row["score"], step)
            if twin.should_prune() and step < 9:
                stopped_at = step
                break
        pruned = optuna.trial.TrialState.PRUNED if stopped_at < 9 else None
        study.tell(twin, None if pruned else row["score"], pruned)
        assert trial.passes == stopped_at
    assert 0 < sum(trial.state == "pruned" for trial in trials) < 20


def test_our_own_protocols_plug_in_by_import_path(inline, tmp_path):
    text = """
        from tuner.search.schedulers import GoOn, RunToEndScheduler, Stop

        class Ladder:
            def __init__(self, state, width, rungs):
                self.rungs = rungs
            def propose(self, number):
                return [{"x": number / self.rungs, "kind": "a"}] * (number < self.rungs)

        class StopOdd(RunToEndScheduler):
            def decide(self, trial, since):
                if trial.number % 2 and trial.step:
                    return [Stop(trial, "odd")]
                return [GoOn(trial, until=trial.step + 2)]
    """
    write(tmp_path, "mine.py", text)
    keys = {"method": {"type": "mine.py:Ladder", "rungs": 4}, "early_terminate": "mine.StopOdd"}
    result = inline({**BASE, "folder": tmp_path, "trials": 9, **keys})
    assert [(t.params["x"], t.passes) for t in result.records] == [
        (0, 9),
        (0.25, 2),
        (0.5, 9),
        (0.75, 2),
    ]


def test_an_argument_can_be_another_pruner():
    inner = {"type": "optuna.pruners.ThresholdPruner", "upper": 2}
    rule = {"type": "optuna.pruners.PatientPruner", "wrapped_pruner": inner, "patience": 0}
    study = tuner.Study({"metric": "loss", "parameters": SPACE, "early_terminate": rule})
    run = study.ask()
    assert [study.report(run, loss) for loss in (3, 2.5, 1, 1.5, 4, 5)] == [True] * 5 + [False]
    assert run.reason == "stopped by PatientPruner at step 5"


def test_an_object_from_python_must_be_given_again_to_resume(inline, tmp_path, command):
    write(tmp_path, "train.py", "def fit(params):\n    return params['x']\n")
    source = {**BASE, "trainable": "train.py:fit", "trials": 2}
    inline(source, tmp_path / "out", method=samplers.RandomSampler(0))
    code, _, error = command("resume", "out", "--trials", 4, "--engine", "local")
    assert (code, "tuner.resume(folder, method=...)" in error) == (2, True)
    with pytest.raises(tuner.InputError, match="a resume cannot change it"):
        tuner.resume("out", trials=4, method=samplers.TPESampler())
    result = tuner.resume("out", trials=4, workers=1, method=samplers.RandomSampler(0))
    assert result.counts["complete"] == 4


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"method": "optuna.samplers.TpeSampler"}, "has no TpeSampler"),
        ({"method": {"type": "optuna.samplers.TPESampler", "sed": 1}}, "Did you mean seed"),
        ({"method": "optuna.pruners.MedianPruner"}, "must be an Optuna sampler"),
        ({"method": "nowhere.Sampler"}, "No module named 'nowhere'"),
        ({"early_terminate": "optuna.pruners.PercentilePruner"}, "percentile"),
        (
            {"early_terminate": {"type": "optuna.pruners.PercentilePruner", "percentile": 200}},
            "100",
        ),
    ],
)
def test_a_mistake_is_named_with_its_line(keys, message, tmp_path):
    file = write(tmp_path, "sweep.yaml", json.dumps({"trainable": "svrg", **keys}))
    with pytest.raises(tuner.InputError, match=f"(?s)sweep.yaml:1: {next(iter(keys))}.*{message}"):
        config.load(file)


def draws(parameters, count=2000):
    space, rng = (
        config.load({"parameters": parameters, "method": "random"}, needs_code=False).space,
        random.Random(0),
    )
    return [space.draw(rng) for _ in range(count)]


def test_tunes_ranges_give_the_values_that_tune_draws():
    from ray import tune
    from scipy.stats import ks_2samp

    domains = {
        "uniform": tune.uniform(0, 1),
        "loguniform": tune.loguniform(1e-4, 1),
        "quniform": tune.quniform(0.2, 1, 0.2),
        "qloguniform": tune.qloguniform(0.1, 1, 0.1),
        "randn": tune.randn(3, 2),
        "qrandn": tune.qrandn(3, 2, 0.5),
        "randint": tune.randint(1, 5),
        "qrandint": tune.qrandint(1, 12, 3),
        "lograndint": tune.lograndint(8, 64),
        "choice": tune.choice([1, 2, 7]),
    }
    ours = draws({"model": {"inner": domains, "fixed": {"a": 1}}, "epochs": 3})
    assert (ours[0]["model"]["fixed"], ours[0]["epochs"]) == ({"a": 1}, 3)
    for name, domain in domains.items():
        own = np.round([params["model"]["inner"][name] for params in ours], 9)
        theirs = np.round(domain.sample(size=2000, random_state=0), 9)
        assert ks_2samp(own, theirs).statistic < 0.07, name
        if "int" in name:
            assert set(own) == set(theirs), name
    with pytest.raises(tuner.InputError, match=r"parameters\.a\.b: a range that depends"):
        draws({"a": {"b": tune.sample_from(lambda _: 1)}})


def test_optunas_distributions_keep_their_values():
    ours = draws(
        {
            "step": distributions.FloatDistribution(0, 1, step=0.25),
            "group": {"n": distributions.IntDistribution(2, 8, step=3)},
            "kind": distributions.CategoricalDistribution(["a", None]),
            "lr": distributions.FloatDistribution(1e-4, 1, log=True),
        }
    )
    assert {params["step"] for params in ours} == {0, 0.25, 0.5, 0.75, 1}
    assert {params["group"]["n"] for params in ours} == {2, 5, 8}
    assert {params["kind"] for params in ours} == {"a", None}
    assert np.median([params["lr"] for params in ours]) == pytest.approx(0.01, rel=0.3)
