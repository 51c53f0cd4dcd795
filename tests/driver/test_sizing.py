import pytest

from tuner import config
from tuner.driver.sizing import CellSizers

LR = {"lr": {"min": 1e-4, "max": 1e-2}}


@pytest.mark.parametrize(
    ("trainable", "parameters", "size"),
    [
        ("ppo", {"epochs": {"min": 1, "max": 30}}, 16),
        ("ppo", {"hidden": {"values": [32, 64]}, "preset": "paper"}, 16),
        ("ppo", {"hidden": {"min": 32, "max": 64}}, 1),
        ("rl_de", {"preset": "paper"}, 1),
    ],
)
def test_long_trials_go_to_a_worker_together_only_if_they_stack(trainable, parameters, size):
    sweep = config.load({"trainable": trainable, "method": "qmc", "parameters": LR | parameters})
    assert CellSizers(sweep, 64, 2, [16]).size(0, left=64, started=0) == size


@pytest.mark.parametrize(
    ("budget", "expected"), [(16, [8, 8]), (31, [16, 15]), (40, [16, 12, 8, 4])]
)
def test_a_budget_that_fits_in_one_round_is_split_evenly(budget, expected):
    sweep = config.load({"trainable": "ppo", "method": "qmc", "parameters": LR})
    sizers, sizes = CellSizers(sweep, budget, 2, [16]), []
    while left := budget - sum(sizes):
        sizes.append(sizers.size(0, left, started=sum(sizes)))
    assert sizes == expected
