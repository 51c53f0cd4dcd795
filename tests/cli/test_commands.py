import csv
import io
import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import trainables
import tuner
from tests.toys import source
from tuner import config


@pytest.mark.parametrize("name", config.shipped_files())
def test_init_writes_a_file_that_checks_without_warnings(command, name):
    assert command("init", name)[0] == 0
    code, out, err = command("check", f"{name}.yaml", "--samples", 2, "--format", "json")
    assert (code, err, len(json.loads(out)["samples"])) == (0, "", 2)
    assert command("init", name)[0] == 2


@pytest.mark.parametrize("name", trainables.names())
def test_every_built_in_is_listed_with_its_parameters_and_has_a_shipped_file(command, name):
    assert name in command("trainables")[1]
    out = command("trainables", name)[1]
    assert all(parameter.name in out for parameter in trainables.spec(name).parameters)
    assert name in config.shipped_files()


def test_check_imports_nothing_heavy():
    script = (
        "import sys; from tuner.cli import app; app(['check', 'svrg.yaml'], standalone_mode=False);"
        "print({'ray', 'optuna', 'torch', 'numba', 'pandas', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


def test_run_takes_the_learners_default_or_else_the_middle_of_the_range(command):
    out = command("run", "svrg.yaml", "--set", "passes=2", "--format", "json")[1]
    record = json.loads(out)
    assert (
        record["params"]["sigma_theta"] == trainables.spec("svrg").parameter("sigma_theta").default
    )
    assert [row["pass"] for row in record["history"]] == [0, 1, 2]
    own = tuner.run(source("Bowl", {"x": {"min": 1e-4, "max": 1, "log": True}}))
    assert (own.params, own.value) == ({"x": 0.01}, 0)


def test_a_sweep_with_no_budget_asks_for_one(command):
    code, _, err = command("sweep", "svrg.yaml", "--set", "trials=null")
    assert (code, "--trials" in err) == (2, True)
    assert command("check", "svrg.yaml", "--set", "trials=null")[0] == 0


def test_an_export_keeps_every_kind_of_value_and_runs_from_anywhere(inline, command):
    odd = {"word": "no", "list": {"value": [1]}, "map": {"value": {"min": 1}}}
    parameters = {"x": {"values": [0.1, 1]}, "group": {"parameters": odd}}
    result = inline(source("Bowl", {**parameters, "noise": 1}, method="grid", seed=7, seeds=2))
    Path("best.yaml").write_text(command("export", result.path)[1])
    again = tuner.run("best.yaml")
    assert (again.params, again.value) == (result.best.params, result.best.value)


def test_users_text_stays_text_in_spreadsheets_shells_and_terminals(inline, command):
    nasty = "=cmd|'$(x)' \x1b[2J"
    result = inline(source("Bowl", {"x": 1, "state": nasty, "y": -1}))
    (row,) = csv.DictReader(io.StringIO(command("trials", result.path, "--format", "csv")[1]))
    assert (row["params.state"], row["y"], row["state"]) == (f"'{nasty}", "-1", "complete")
    assert f"--state={nasty}" in shlex.split(command("export", result.path, "--format", "args")[1])
    assert "\x1b" not in command("trials", result.path)[1]


@pytest.mark.parametrize("verb", ["trials", "export", "status", "resume", "logs", "stop"])
def test_a_missing_sweep_is_bad_input(command, verb):
    assert command(verb)[0] == command(verb, "nowhere")[0] == 2
