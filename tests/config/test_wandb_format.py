"""W&B sweep files: our draws against the `sweeps` package's, and files as people write them."""

import random
import textwrap

import numpy as np
import pytest

from tuner import config
from tuner.config.settings import EarlyTerminate
from tuner.errors import InputError

DRAWS = 2000

DISTRIBUTIONS = [
    {"min": 0, "max": 1},
    {"min": 0, "max": 1.0},
    {"values": [4, 1, 2]},
    {"distribution": "constant", "value": 3},
    {"distribution": "categorical", "values": [0.5, 0.25]},
    {"distribution": "categorical_w_probabilities", "values": [1, 2], "probabilities": [0.9, 0.1]},
    {"distribution": "int_uniform", "min": -2, "max": 3},
    {"distribution": "uniform", "min": -1, "max": 3},
    {"distribution": "q_uniform", "min": 3, "max": 21, "q": 8},
    {"distribution": "q_uniform", "min": 0.1, "max": 0.9, "q": 0.25},
    {"distribution": "q_uniform", "min": 0, "max": 3},
    {"distribution": "log_uniform_values", "min": 1e-5, "max": 0.1},
    {"distribution": "inv_log_uniform_values", "min": 0.01, "max": 10},
    {"distribution": "q_log_uniform_values", "min": 2, "max": 256, "q": 8},
    {"distribution": "log_uniform", "min": -9, "max": -2},
    {"distribution": "q_log_uniform", "min": 0, "max": 4, "q": 2},
    {"distribution": "inv_log_uniform", "min": -1, "max": 3},
    {"distribution": "normal"},
    {"distribution": "normal", "mu": 5, "sigma": 0.1},
    {"distribution": "q_normal", "mu": 5, "sigma": 4, "q": 3},
    {"distribution": "log_normal", "mu": -3, "sigma": 2},
    {"distribution": "q_log_normal", "mu": 1, "q": 0.5},
    {"distribution": "beta"},
    {"distribution": "beta", "a": 2, "b": 5},
    {"distribution": "q_beta", "a": 0.5, "b": 2, "q": 0.125},
]


@pytest.fixture
def sweeps():
    return pytest.importorskip("sweeps.params", reason="pip install --no-deps sweeps jsonref")


def space(parameters, method="random"):
    sweep = {"command": ["true"], "metric": {"name": "loss"}, "method": method}
    return config.load({**sweep, "parameters": parameters}).space


@pytest.mark.parametrize("entry", DISTRIBUTIONS, ids=str)
def test_draws_have_their_distribution_and_type(sweeps, entry):
    theirs = sweeps.HyperParameter("x", dict(entry))
    shares = (np.arange(DRAWS) + 0.5) / DRAWS
    one_by_one = "probabilities" in entry or "value" in entry
    expected = np.sort([theirs.ppf(u) for u in shares] if one_by_one else theirs.ppf(shares))
    ours, rng = space({"x": entry}), random.Random(0)
    drawn = np.sort([ours.draw(rng)["x"] for _ in range(DRAWS)])
    points = np.concatenate([drawn, expected])
    gaps = np.searchsorted(drawn, points, "right") - np.searchsorted(expected, points, "right")
    # Kolmogorov's bound at the 0.1% level.
    assert np.abs(gaps).max() / DRAWS < 1.95 / DRAWS**0.5
    # The package leaves multiples of its default q as floats, and W&B's service sends integers.
    assert (drawn.dtype.kind == "i") == all(expected == expected.round())


@pytest.mark.parametrize(
    "parameters",
    [
        {"a": {"values": ["x", None, [1, 2]]}, "b": {"min": 1, "max": 3}, "c": {"value": 1}},
        {"a": {"distribution": "q_uniform", "min": 3, "max": 19, "q": 8}},
        {"a": {"distribution": "q_uniform", "min": 0.25, "max": 1.1, "q": 0.25}},
        {"opt": {"parameters": {"lr": {"values": [1, 2]}}}, "opt.lr": {"values": [3, 4]}},
        {"a": {"parameters": {"b": {"parameters": {"c-d": {"values": [True, False]}}}}}},
    ],
    ids=str,
)
def test_grids_have_the_same_points(sweeps, parameters):
    from sweeps.grid_search import grid_search_next_runs

    ours = list(space(parameters, "grid").grid())
    runs = grid_search_next_runs([], {"method": "grid", "parameters": parameters}, n=100)
    theirs = [{name: one["value"] for name, one in run.config.items()} for run in runs if run]
    assert len(ours) == len(theirs) and all(point in ours for point in theirs)


@pytest.mark.parametrize("eta", [1.5, 2, 3, 10])
@pytest.mark.parametrize(
    "keys",
    [
        {"min_iter": 1},
        {"min_iter": 4},
        {"max_iter": 27, "s": 2},
        {"max_iter": 1000, "s": 9},
        {"min_iter": 2, "max_iter": 81, "s": 3},
    ],
    ids=str,
)
def test_rungs_are_the_same(sweeps, keys, eta):
    from sweeps import RunState, SweepRun, hyperband_stopping

    section = {"type": "hyperband", "eta": eta, **keys}
    run = SweepRun(name="a", state=RunState.running, history=[{"loss": 1}])
    metric = {"name": "loss", "goal": "minimize"}
    hyperband_stopping.hyperband_stop_runs([run], {"metric": metric, "early_terminate": section})
    theirs = sorted({rung for rung in run.early_terminate_info["bands"] if rung < 10**9})
    assert [rung for rung in EarlyTerminate(**section).rungs() if rung < 10**9] == theirs


def test_without_s_max_iter_bounds_the_rungs_that_rise_from_min_iter():
    assert EarlyTerminate(type="hyperband", min_iter=2, max_iter=54).rungs() == [2, 6, 18]


def load(folder, text):
    (folder / "train.py").touch()
    head = "" if "metric:" in text else "metric: {name: val/loss}\n"
    (folder / "sweep.yaml").write_text(f"program: train.py\n{head}{textwrap.dedent(text)}")
    return config.load(folder / "sweep.yaml")


def test_a_typical_file_needs_no_change(tmp_path):
    text = """
        name: 2024
        description: >
          Long text: with a colon
        project: p
        entity: e
        method: random
        metric:
          goal: maximize
          name: Validation Accuracy/top-1
          target: 0.99
        parameters:
          learning-rate: {min: 1e-5, max: 0.1}
          layers: {values: [[64, 64]]}
          amp: {value: True}
          scheduler: {value: None}
        early_terminate: {type: hyperband, s: 2, eta: 3, max_iter: 27, strict: true}
        command:
          - ${env}
          - python3
          - ${program}
          - --epochs
          - 10
          - ${args}
    """
    sweep = load(tmp_path, text)
    params = sweep.space.draw(random.Random(0))
    assert 1e-5 <= params.pop("learning-rate") <= 0.1
    assert params == {"layers": [64, 64], "amp": True, "scheduler": "None"}
    assert (sweep.warnings, sweep.budget) == ([], None)
    assert sweep.targets[0].command[3:5] == ("--epochs", "10")


@pytest.mark.parametrize(
    ("entry", "values", "warning"),
    [
        ("{distribution: uniform, values: [1, 2]}", {1, 2}, "categorical"),
        ("{distribution: categorical, value: 1}", {1}, "constant"),
        ("{distribution: constant, values: [1]}", {1}, "categorical"),
        ("{distribution: int_uniform, min: 1, max: 2, q: 1}", {1, 2}, "q: ignored"),
        ("{distribution: int_uniform, min: 1.0, max: 2.0}", {1, 2}, None),
        ("{distribution: categorical, values: [1, 2], min: 0, max: 9}", {1, 2}, "min: ignored"),
        ("{values: [1, 2], desc: a note}", {1, 2}, None),
        ("{values: [1, 2, 2]}", {1, 2}, None),
        ("{values: [1, 2], probabilities: [0.33, 0.66]}", {1, 2}, None),
        ("{min: '1', max: '2'}", {1, 2}, None),
        ("{min: 2, max: 2}", {2}, None),
        ("{distribution: log_uniform, min: 1e-5, max: 0.1}", None, "1.00001 to 1.105"),
    ],
)
def test_a_harmless_bend_is_accepted(tmp_path, entry, values, warning):
    sweep, rng = load(tmp_path, f"parameters:\n  x: {entry}"), random.Random(0)
    assert values is None or {sweep.space.draw(rng)["x"] for _ in range(50)} == values
    assert warning in " ".join(sweep.warnings) if warning else not sweep.warnings


@pytest.mark.parametrize(
    "text",
    [
        "controller: {type: local}",
        "metric: {name: loss, impute: worst}",
        "image_uri: trainer:1",
    ],
)
def test_settings_for_the_service_are_passed_over_with_a_warning(tmp_path, text):
    assert load(tmp_path, f"{text}\nparameters: {{x: {{values: [1, 2]}}}}").warnings


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("parameters: {x: {min: 1, max: 0}}", "Swap them"),
        ("parameters: {x: {distribution: loguniform, min: 1, max: 2}}", "Did you mean log_uniform"),
        ("parameters: {x: {distribution: log_uniform_values, min: 0, max: 1}}", "or_zero"),
        ("parameters: {x: {distribution: log_uniform, min: 32, max: 1024}}", "log_uniform_values"),
        ("parameters: {x: {min: 1}}", "needs `max`"),
        ("parameters:\n  x:\n    values: 1, 2", r"a list such as \[1, 2\]"),
        ("parameters: {opt: {lr: {values: [1]}}}", "under `parameters`"),
        ("method: grid\nparameters: {x: {min: 0.1, max: 1}}", "List its `values`"),
        ("```", "Remove any Markdown"),
        ("method: bayesian", "bayes|tpe"),
        ("command: python train.py", "one item for each argument"),
        ("early_terminate: {type: hyperband}", "needs min_iter"),
    ],
)
def test_any_other_says_what_to_change(tmp_path, text, advice):
    with pytest.raises(InputError, match=rf"sweep.yaml:\d+: .*({advice})"):
        load(tmp_path, text)


def test_no_break_spaces_from_a_web_page_are_layout_but_stay_in_text(tmp_path):
    text = "parameters:\n~~a:\n~~~~value:~10\n~~b:\n~~~~values:\n~~~~-~'x:~y'".replace("~", "\xa0")
    assert load(tmp_path, text).space.draw(random.Random(0)) == {"a": 10, "b": "x:\xa0y"}


@pytest.mark.parametrize(
    ("entry", "sent"),
    [
        ("2e6", {"2000000"}),
        ("{values: [16.0, 32, null]}", {"16", "32", "None"}),
        ("{distribution: q_log_uniform_values, min: 2, max: 3}", {"2", "3"}),
        ("{distribution: q_normal, mu: 8, sigma: 0.1, q: 4.0}", {"8"}),
        ("{min: 1e3, max: 2e3, step: 1e3}", {"1000", "2000"}),
        ("{values: [0.5, 1.0, 2.0]}", {"0.5", "1.0", "2.0"}),
        ("{values: [2, 2.0]}", {"2", "2.0"}),
        ("1.0", {"1.0"}),
        ("1e30", {"1e+30"}),
    ],
)
def test_whole_numbers_reach_a_program_as_integers(tmp_path, entry, sent):
    sweep, rng = load(tmp_path, f"parameters:\n  x: {entry}"), random.Random(0)
    for one in (sweep, config.Sweep.restore(sweep.source)):
        assert {str(one.space.draw(rng)["x"]) for _ in range(50)} == sent


def test_an_export_and_a_stored_sweep_keep_their_floats(tmp_path):
    sweep = load(tmp_path, "parameters: {x: 2.0}\nresult: {trial: 0}")
    assert str(next(config.Sweep.restore(sweep.source).space.grid())) == "{'x': 2.0}"


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("parameters: {x: {value: no}}", "x.value: no is text here, and W&B reads it as false"),
        ("parameters: {x: {values: [1, On]}}", "On is text here, and W&B reads it as true"),
        ("parameters: {x: {value: 'no'}}", None),
        ("parameters: {x: {value: no}}\ntrials: 3", None),
        ("early_terminate: {type: hyperband, min_iter: 3}", "add `strict: true`"),
        ("early_terminate: {type: hyperband, min_iter: 3}\nseeds: 2", None),
        ("parameters:\n  lr: interval(0.001, 0.1)", "Hydra's way to write a range"),
        ("parameters:\n  lr: tune.loguniform(0.001, 0.1)", "another tuner's way"),
        ("parameters:\n  lr:\n    value: range(3)", None),
    ],
)
def test_what_another_tool_would_read_differently_is_pointed_out(tmp_path, text, warning):
    warnings = load(tmp_path, f"method: random\n{text}").warnings
    assert warning in " ".join(warnings) if warning else not warnings


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("defaults: [_self_]\nhydra: {sweeper: {n_trials: 3}}", "Hydra.*args_hydra"),
        ("apiVersion: kubeflow.org/v1beta1\nkind: Experiment\nspec: {}", "Katib"),
        ("apiVersion: kubeflow.org/v1beta1\nspec: {}\n---\napiVersion: v1", "Katib"),
        ("---\napiVersion: v1\n---\n- 1\n---\napiVersion: kubeflow.org/v1beta1", "Katib"),
        ("trialCommand: python a.py\nsearchSpace: {}", "NNI experiment"),
        ("trial_command: python a.py\nsearch_space: {}", "NNI experiment"),
        ("trainingServicePlatform: local\nuseAnnotation: true", "NNI experiment"),
        ("program: a.py\nparameters: {lr: {_type: uniform, _value: [0, 1]}}", "NNI's way"),
        ("program: a.py\nparameters: [{name: lr, feasibleSpace: {min: '0'}}]", "Katib's ranges"),
        ('{"lr": {"_type": "uniform", "_value": [0, 1]}}', "NNI search space"),
        ("sweep: {method: grid, parameters: {}}", "W&B sweep inside `sweep`"),
    ],
)
def test_another_tools_file_is_named(tmp_path, text, named):
    (tmp_path / "other.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"other.yaml:\d: .*{named}"):
        config.load(tmp_path / "other.yaml")
