"""Scripts and functions that use the real `wandb` package."""

import random

import pytest

from tests.usercode.running import function, in_turns, program, rows

# Any attempt to reach the network fails the trial before a packet is sent.
SCRIPT = """
import argparse, os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        os._exit(99)
sys.addaudithook(refuse)
import wandb

wandb.login()
defaults = argparse.Namespace(lr=9, epochs=2, opt={"name": "sgd", "decay": 9})
with wandb.init(project="x", config=defaults, mode="online") as run:
    wandb.config.update({"lr": 8})
    wandb.config.lr = 7
    wandb.define_metric("loss", summary="min")
    assert wandb.config.opt == {"name": "sgd", "decay": 0.5} and run.config["epochs"] == 2
    print("loss=100")
    wandb.log({"loss": wandb.config.lr}, commit=False)
    wandb.log({"val": {"acc": 1}, "table": wandb.Table(columns=["a"])})
    run.log({"loss": 2}, step=5)
    run.log({"val acc": 3}, step=5)
    run.log({"late": 4}, step=6)
    run.summary["loss"] = 0
    wandb.summary["best"] = run.summary["late"] + 1
"""


@pytest.fixture(autouse=True)
def no_error_reports(monkeypatch):
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")


def test_a_script_runs_unchanged_and_offline(tmp_path):
    spec = program(tmp_path, SCRIPT, command=("python", "${program}"))
    assert rows(spec, {"lr": 1e-5, "opt": {"decay": 0.5}}) == [
        {"loss": 1e-5, "val.acc": 1},
        {"loss": 2, "val acc": 3},
        {"late": 4, "best": 5, "pass": 2},
    ]
    assert [path.name for path in tmp_path.iterdir()] == ["train.py"]


def test_a_script_that_starts_its_own_agent_runs_its_function_once(tmp_path):
    source = """
        import wandb
        def main():
            wandb.init()
            assert wandb.run.sweep_id
            open(f"{wandb.run.dir}/model.pt", "w")
            wandb.summary["loss"] = wandb.config.x
        wandb.agent(wandb.sweep({"method": "random"}), function=main, count=10)
    """
    assert rows(program(tmp_path, source), {"x": 3}) == [{"loss": 3}]
    assert len(list(tmp_path.glob("wandb/*/files/model.pt"))) == 1


def test_a_function_written_for_the_agent(tmp_path):
    source = """
        import random, wandb
        def fit():
            wandb.init(config={"x": 1})
            for _ in range(2):
                wandb.log({"loss": wandb.config.x * random.random()})
            wandb.finish()
    """
    spec = function(tmp_path, source)
    draws = [[one.random(), one.random()] for one in map(random.Random, (0, 1))]
    assert rows(spec, {"x": 2}) == [{"loss": 2 * draw} for draw in draws[0]]
    expected = [[*({"loss": draw} for draw in pair), None] for pair in draws]
    assert in_turns(spec, [0, 1], 3) == expected

    import wandb

    assert wandb.run is None
