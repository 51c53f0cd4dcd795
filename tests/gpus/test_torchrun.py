"""Several cards for a trial, with the real `torchrun` and gloo on the CPU."""

import pytest

import tuner

RANKS = """
import os, sys
import torch
import torch.distributed as dist
import tuner

def train(rank, how):
    if how == "spawn":
        address = "tcp://127.0.0.1:" + os.environ["MASTER_PORT"]
        dist.init_process_group("gloo", address, rank=rank, world_size=2)
    else:
        dist.init_process_group("gloo")
    rank = dist.get_rank()
    for epoch in range(3):
        total = torch.tensor(float(epoch + rank))
        if how == "fail" and rank == 1:
            raise ValueError("rank 1 has no data")
        dist.all_reduce(total)
        loss, cards = total.item() + 100 * rank, len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))
        if how == "report":
            tuner.report(loss=loss, cards=cards)
        else:
            print(f"loss={loss} cards={cards}", flush=True)
    dist.destroy_process_group()

if __name__ == "__main__":
    how = sys.argv[1].partition("=")[2]
    if how == "spawn":
        torch.multiprocessing.start_processes(train, (how,), 2, start_method="fork")
    else:
        train(None, how)
"""
TORCHRUN = ["torchrun", "--nproc-per-node", "2"]


def sweep(tmp_path, monkeypatch, launcher, ways):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2,3")
    monkeypatch.setenv("RANK", "3")
    (tmp_path / "train.py").write_text(RANKS)
    keys = {"folder": str(tmp_path), "command": [*launcher, "train.py", "${args}"]}
    keys |= {"parameters": {"how": {"values": ways}}, "resources": {"cpu": 0.5, "gpu": 2}}
    keys |= {"metric": "loss", "method": "grid"}
    return tuner.sweep(keys, out=tmp_path / "s", engine="local").records


def assert_only_rank_0(trials):
    for trial in trials:
        assert [(row["loss"], row["cards"]) for row in trial.history] == [(1, 2), (3, 2), (5, 2)]


def test_only_rank_0_reports(tmp_path, monkeypatch):
    assert_only_rank_0(sweep(tmp_path, monkeypatch, TORCHRUN, ["report"]))


@pytest.mark.slow_gpu
def test_two_launchers_at_once_and_only_rank_0s_prints(tmp_path, monkeypatch):
    assert_only_rank_0(sweep(tmp_path, monkeypatch, TORCHRUN, ["report", "print"]))


@pytest.mark.slow_gpu
def test_ranks_that_the_script_starts_itself(tmp_path, monkeypatch):
    assert_only_rank_0(sweep(tmp_path, monkeypatch, ["python"], ["spawn"]))


@pytest.mark.slow_gpu
def test_a_failure_names_the_rank_that_caused_it(tmp_path, monkeypatch):
    (trial,) = sweep(tmp_path, monkeypatch, TORCHRUN, ["fail"])
    assert trial.reason.partition("\n")[0].endswith("[rank1]: ValueError: rank 1 has no data")
