"""Each feature once through real Ray Tune."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import search_spaces
import trainables
import tuner
from tests.toys import source

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster")]

SMALL = {"transitions": 1000, "features": 10, "states": 30}
PLANE = {"x": {"min": 1e-6, "max": 1, "log": True}, "y": {"min": 0.0, "max": 1.0}}


def states(result):
    return [trial.state for trial in result.records]


def test_the_shipped_sweep_prunes_confirms_and_exports_a_winner_that_runs_again(command):
    code, out, err = command("sweep", "svrg.yaml", "--trials", 40, "--set", f"data={SMALL}")
    assert code == 0
    assert all(text in out for text in ("Winner: trial", "95% interval", "sweeps/svrg/best.yaml"))
    assert len(err.splitlines()) < 10
    result = tuner.load()
    assert len(result.trials) == 40
    assert result.counts["pruned"] > 0
    assert result.history.groupby("number")["pass"].count().tolist() == [
        trial.passes + 1 for trial in result.records
    ]
    again = json.loads(command("run", "sweeps/svrg/best.yaml", "--format", "json")[1])
    assert again["value"] == pytest.approx(result.best.value, rel=1e-6)

    assert command("export", "--weights", "w.npz")[0] == 0
    theta = np.load("w.npz", allow_pickle=False)["theta"]
    moments = trainables.spec("svrg").data.load(SMALL).moments
    residual = moments.A @ theta - moments.b
    mspbe = residual @ np.linalg.solve(moments.C, residual) / 2
    assert mspbe == pytest.approx(result.best.value, rel=1e-4)


def test_if_all_diverge_the_command_says_so_and_exits_1(command):
    huge = "{min: 10, max: 100, log: true}"
    sets = [
        "--set",
        f"sigma_theta={huge}",
        "--set",
        f"sigma_omega={huge}",
        "--set",
        f"data={SMALL}",
    ]
    code, out, _ = command("sweep", "svrg.yaml", "--trials", 4, *sets)
    assert code == 1
    assert (
        "All 4 trials diverged. Try smaller step sizes: sigma_theta: {min: 0.01, max: 10.0" in out
    )
    assert {trial.passes for trial in tuner.load().records} <= {1, 2}


def test_learners_are_compared_on_a_dataset_that_moves_and_must_not_change(command, tmp_path):
    Path("project").mkdir()
    assert (
        command("data", "make", "random_mdp", "--out", "project/mdp", "--set", "transitions=500")[0]
        == 0
    )
    Path("project/s.yaml").write_text(
        "trainable: [svrg, gtd2]\ndata: mdp\npasses: 2\ntrials: 6\nmethod: qmc\n"
        "parameters: {sigma_theta: {min: 1e-5, max: 1e-3, log: true}, inner_loop_multiplier: 2}"
    )
    first = tuner.sweep("project/s.yaml", out="project/out", workers=1)
    assert set(first.trials.trainable) == {"svrg", "gtd2"}
    shutil.move("project", "moved")
    longer = tuner.resume("moved/out", trials=8)
    assert (longer.records[:6], states(longer)) == (first.records, ["complete"] * 8)

    features = np.load("moved/mdp/Trans_data.npy")
    np.save("moved/mdp/Trans_data.npy", features[::-1])
    code, _, err = command("resume", "moved/out", "--trials", 9)
    assert (code, "Trans_data.npy has another hash" in err) == (2, True)


def test_changed_code_gets_a_warning(command):
    Path("train.py").write_text("def fit(params):\n    return params['x']\n")
    Path("s.yaml").write_text("trainable: train.py:fit\nmetric: loss\nparameters: {x: 1}")
    assert command("sweep", "s.yaml")[0] == 0
    Path("train.py").write_text("def fit(params):\n    return -params['x']\n")
    code, out, err = command("resume", "--trials", 2)
    assert (code, "train.py changed" in err, "used up" in out) == (0, True, True)


def test_one_worker_gives_the_same_trials_as_a_run_without_ray(inline, tmp_path):
    space = {**PLANE, "length": 4, "slow": 1, "cliff": 0.1}
    sweep = source("Bowl", space, trials=30, early_terminate="median", seeds=2)
    sweep |= {"start_from": {"x": 0.001}, "metric": {"name": "loss", "summary": "mean"}}
    result = tuner.sweep(sweep, out=tmp_path / "s", workers=1)
    records = [[t.record(history=True) for t in r.records] for r in (result, inline(sweep))]
    assert records[0] == records[1]
    assert {"complete", "pruned", "diverged"} == set(states(result))


def test_several_objectives_export_the_whole_front(command, tmp_path):
    sweep = source("Bowl", PLANE, method="nsga2", trials=20, metric=None, metrics=["loss", "size"])
    result = tuner.sweep(sweep, out=tmp_path / "s")
    exported = json.loads(command("export", result.path, "--format", "json")[1])
    assert [file["parameters"] for file in exported] == [trial.params for trial in result.front]
    assert len(exported) > 1


@pytest.mark.parametrize(
    ("method", "keys", "reason"),
    [("gp", {"metric.target": 0.05}, "target"), ("cmaes", {"timeout": 4}, "timeout")],
)
def test_a_target_or_a_timeout_ends_the_sweep(tmp_path, method, keys, reason):
    sweep = source("Bowl", PLANE, method=method, trials=10**6)
    result = tuner.sweep(sweep, out=tmp_path / "s", overrides=keys)
    assert result.stored.ending.reason == reason
    assert set(states(result)) == {"complete"}


def test_a_killed_worker_is_replaced_and_its_trial_goes_on_from_a_checkpoint(inline, tmp_path):
    diary = tmp_path / "diary"
    walk = {"x": 1, "sleep": 0.3, "at": 4, "marker": str(tmp_path / "once"), "diary": str(diary)}
    sweep = source("Walk", {**walk, "fault": "kill"}, passes=5, checkpoint_every=0.01)
    result = tuner.sweep(sweep, out=tmp_path / "s")
    assert [line.split()[1] for line in diary.read_text().splitlines()] == list("123445")
    assert result.best.history == inline(source("Walk", {"x": 1}, passes=5)).best.history


def test_a_member_that_crashes_fails_alone_after_a_few_tries(tmp_path):
    herd = source("Herd", {"fault": {"values": ["", "kill", "none"]}}, method="grid")
    result = tuner.sweep(herd, out=tmp_path / "s", workers=1)
    assert states(result) == ["complete", "failed", "complete"]
    assert "its worker died 3 times" in result.records[1].reason
    assert [row["pass"] for row in result.best.history] == [1, 2, 3]


def test_a_hung_trial_ends_at_its_timeout(tmp_path):
    faults = {"x": 1, "fault": {"values": ["native hang", "hang", None]}}
    sweep = source("Walk", faults, method="grid", passes=2, trial_timeout=2)
    result = tuner.sweep(sweep, out=tmp_path / "s")
    assert states(result) == ["failed", "failed", "complete"]
    assert all("trial_timeout (2 s)" in trial.reason for trial in result.records[:2])
    assert "time.sleep(3600)" in result.stored.folder.read_output("1")


def test_a_worker_with_another_version_stops_the_sweep_and_fails_no_trial(tmp_path, monkeypatch):
    monkeypatch.setattr("tuner.engines.ray.engine.__version__", "9.9")
    with pytest.raises(
        tuner.TunerError, match=r"has tuner 0\.[\d.]+\nEvery machine needs tuner 9.9"
    ):
        tuner.sweep(source("Bowl", {"x": 1}), out=tmp_path / "s")
    assert states(tuner.load(tmp_path / "s")) == ["running"]


def test_data_of_the_users_own_class_reaches_the_workers(tmp_path):
    (tmp_path / "mine.py").write_text(
        """
from trainables import DataSpec, Learner, Spec

class Table:
    total = 7

def prepare(options):
    return Table()

class Reader(Learner):
    spec = Spec("reader", passes=1, data=DataSpec("mine:prepare", {"table": []}))

    def step(self):
        return {"loss": self.data.total}
"""
    )
    sweep = {"folder": str(tmp_path), "trainable": "mine.py:Reader", "metric": "loss"}
    assert tuner.sweep(sweep, out=tmp_path / "s").best.value == 7


def test_a_gpu_that_is_not_there_is_an_error_at_once(command):
    code, _, err = command("sweep", "svrg.yaml", "--set", "resources.gpu=1")
    assert (code, "asks for 1 CPU and 1 GPU" in err) == (2, True)


def test_svrg_and_its_space_work_in_a_stock_tuner(tmp_path):
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    search = OptunaSearch(search_spaces.get("svrg"), metric="mspbe", mode="min", seed=0)
    results = tune.Tuner(
        trainables.get("svrg"),
        param_space={"data": SMALL, "passes": 3},
        tune_config=tune.TuneConfig(
            search_alg=search, num_samples=3, reuse_actors=True, max_concurrent_trials=1
        ),
        run_config=tune.RunConfig(storage_path=str(tmp_path), verbose=0),
    ).fit()
    for result in results:
        alone = tuner.run("svrg.yaml", **result.config)
        assert result.metrics_dataframe["pass"].tolist() == [1, 2, 3]
        assert result.metrics["mspbe"] == pytest.approx(alone.value, rel=1e-9)
