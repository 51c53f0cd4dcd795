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
