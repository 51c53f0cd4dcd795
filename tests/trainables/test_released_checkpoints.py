"""The deep learners go on from the released code's checkpoints, just as that code did."""

from pathlib import Path

import pytest

import trainables
from tests.trainables.built_ins import repeatable
from trainables import states

FILES = sorted(Path(__file__).parent.glob("released/*.npz"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_next_pass_is_the_one_that_the_released_code_did(file):
    saved, spec = states.load(file), trainables.spec(file.stem.partition("-")[0])
    members = [{**saved["params"], "lr": 0.5}, saved["params"]]
    cohort = spec.build(members, spec.data.load(saved["data"]), 0)
    cohort.load([saved["state"]] * 2)
    found = repeatable(cohort.step()[1])
    assert found == pytest.approx(repeatable(saved["next"]), rel=1e-3, abs=1e-5)
