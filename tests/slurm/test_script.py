"""What `--slurm` does before it needs SLURM."""

import shlex
from pathlib import Path

import pytest

SWEEP = ("sweep", "svrg.yaml", "--set", "data={transitions: 100}")


def test_a_dry_run_prints_the_script_and_makes_no_sweep(command):
    options = "--partition gpu --nodes 2 --gpus-per-node 4 \\\n --time 4:00:00"
    code, out, _ = command(*SWEEP, "--trials", 9, "--out", "a $b", "--slurm", options, "--dry-run")
    lines = out.splitlines()
    assert (code, list(Path().iterdir())) == (0, [])
    assert "#SBATCH --partition gpu --nodes 2 --gpus-per-node 4 --time 4:00:00" in lines
    assert "#SBATCH --cpus-per-gpu=1" in lines
    assert shlex.split(lines[-1])[5:] == [
        *("sweep", "svrg.yaml", f"--out={Path.cwd()}/a $b", "--set=data={transitions: 100}"),
        *("--trials=9", "--requeue"),
    ]


def test_a_card_that_is_packed_gets_cpus_for_several_trials(command):
    flags = ("--set", "resources.gpu=auto", "--slurm", "--gpus 2", "--dry-run")
    assert "#SBATCH --cpus-per-gpu=4" in command(*SWEEP, *flags)[1].splitlines()


def test_cpus_that_the_user_asks_for_are_left_alone(command):
    assert "cpus-per-gpu" not in command(*SWEEP, "--slurm", "--gres=gpu:2 -c8", "--dry-run")[1]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--slurm", "job.sh"], "'job.sh' is none"),
        (["--slurm", "--comment 'a\nb'"], "is none"),
        (["--slurm", "--comment 'a"], "no closing quotation"),
        (["--slurm", "--array=1-4"], "many times"),
        (["--slurm", "", "--address", "head"], "--address cannot go with --slurm"),
        (["--slurm", "", "--server", "http://127.0.0.1:9"], "--slurm cannot go with a server"),
        (["--slurm", ""], "This machine has no sbatch"),
        (["--dry-run"], "goes with --slurm"),
        (["--requeue"], "needs --out"),
        (["--requeue", "--out", "s"], "is for a SLURM batch script"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_sweep(command, monkeypatch, flags, message):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)
    code, _, err = command(*SWEEP, *flags)
    assert (code, message in err) == (2, True), err
    assert list(Path().glob("*/*")) == []
