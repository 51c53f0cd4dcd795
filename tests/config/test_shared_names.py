"""`--set` with a name that is both a key of the sweep file and the user's own parameter."""

import pytest

import tuner
from tests.usercode.running import write
from tuner import InputError, config
from tuner.config.settings import Settings

FIRST_KEYS = """name folder trainable program command data metric metrics method trials run_cap
    timeout trial_timeout passes seed seeds parameters start_from early_terminate confirm divergence
    resources keep_checkpoints checkpoint_every result description project entity"""
LATER_KEYS = sorted(Settings.model_fields.keys() - FIRST_KEYS.split())

DECLARING = """
    from trainables import Learner, Parameter, Spec

    class fit(Learner):
        spec = Spec("fit", parameters=[Parameter("patience", int, 2, "")])
        def step(self):
            return {"loss": self.params["patience"]}
"""
SILENT = "def fit(params):\n    return len(params)\n"


@pytest.fixture
def load(tmp_path):
    def load(changes, code=SILENT, **keys):
        write(tmp_path, "own.py", code)
        runs = {"trainable": "own.py:fit"} if " fit(" in code else {"program": "own.py"}
        return config.load({**runs, "folder": tmp_path, "metric": "loss", **keys}, changes)

    return load


@pytest.mark.parametrize("key", LATER_KEYS)
def test_a_listed_parameter_wins_over_every_later_key(load, key):
    sweep = load({key: 5}, parameters={key: {"values": [1, 2]}})
    assert (sweep.source["parameters"], key in sweep.source) == ({key: {"value": 5}}, False)


@pytest.mark.parametrize(
    "code",
    [
        DECLARING,
        "def fit(params):\n    return params['patience']\n",
        "def fit(params):\n    return params.get('patience', 3)\n",
        "import argparse\nargparse.ArgumentParser().add_argument('--patience')\n",
        "import wandb\nprint(wandb.config.patience)\n",
        "def fit(params):\n    return train(**params)\n",
        "import library\nlibrary.main()\n",
    ],
)
def test_so_does_one_that_the_code_names_or_may_hand_on(load, code):
    sweep = load({"patience": 5}, code)
    assert sweep.source["parameters"] == {"patience": {"value": 5}}
    assert sweep.settings.patience is None
    assert "write .patience" in sweep.warnings[0]


@pytest.mark.parametrize(
    ("name", "value"),
    [("schedule", "cosine"), ("wandb", True), ("wandb.enabled", False), ("tasks", 4)],
)
def test_a_value_that_the_key_cannot_have_adds_a_parameter(load, name, value):
    sweep = load({name: value})
    assert sweep.source["parameters"] == {name: {"value": value}}
    assert sweep.warnings[0].startswith(f"--set {name}: ")


def test_a_range_and_a_member_of_a_group(load):
    listed = {"schedule": {"parameters": {"warmup": 1}}}
    sweep = load({"schedule.warmup": 9, "patience": {"values": [3, 5]}}, parameters=listed)
    assert sweep.source["parameters"] == {
        "schedule": {"parameters": {"warmup": {"value": 9}}},
        "patience": {"values": [3, 5]},
    }


def test_the_sweeps_key_stays_within_reach(load):
    both = load({".patience": 5, "patience": 7}, parameters={"patience": 1})
    assert (both.settings.patience, both.source["parameters"]) == (5, {"patience": {"value": 7}})
    in_file = load({"patience": 5}, patience=9)
    assert (in_file.settings.patience, in_file.warnings) == (5, [])
    flag = load({"isolate": True})
    assert (flag.settings.isolate, "parameters.isolate" in flag.warnings[0]) == (True, True)
    assert config.load("svrg", {"patience": 5}).settings.patience == 5
    kept = load({"wandb": "offline", "wandb.project": "lab"}, "import wandb\nwandb.init()\n")
    assert (kept.settings.wandb.project, kept.warnings) == ("lab", [])


def test_mistakes_in_a_key_are_still_errors(load):
    with pytest.raises(InputError, match=r"wandb\.mode: must be one of"):
        load({"wandb": {"mode": "ofline"}})
    with pytest.raises(InputError, match=r"--set \.patiense: .* Did you mean patience"):
        load({".patiense": 3})
    with pytest.raises(InputError, match="patience: must be greater"):
        config.load("svrg", {"patience": 0})


def test_keywords_reach_the_function():
    def fit(params):
        return params["patience"]

    assert tuner.run(fit, metric="loss", patience=5).value == 5


@pytest.mark.ray
def test_so_does_an_engine_that_is_not_ours(cluster, tmp_path):
    def fit(params):
        return len(params["engine"])

    keys = {"metric": "loss", "trials": 1, "out": tmp_path / "out"}
    assert tuner.sweep(fit, engine="diesel", **keys).best.value == 6
    with pytest.raises(InputError, match="engine must be ray or local"):
        tuner.sweep(lambda params: 1, engine="diesel", **keys)
