from types import SimpleNamespace

import pytest

from tests.trainables.policy_evaluation.problems import SPEC
from trainables import SettingError


@pytest.mark.parametrize(
    ("name", "key", "advice"),
    [
        ("svrg", "rho_multiplier", "Use rho"),
        ("td", "rho_multiplier", "Only the saddle-point methods"),
        ("svrg", "num_epoch", "passes"),
        ("saga", "num_checks", "reports_per_pass"),
        ("gtd2", "batch_size", "leave it out"),
        ("gtd2", "record_per_epoch", "Every pass is recorded"),
    ],
)
def test_the_original_names_are_answered(name, key, advice):
    with pytest.raises(SettingError, match=advice):
        SPEC[name].resolve({key: 1})


def test_searching_rho_needs_held_out_data():
    review = SPEC["svrg"].review
    assert "val_mspbe" in review({"rho"}, ["mspbe"])[0]
    assert review({"rho"}, ["regularized_mspbe"])
    assert not review({"rho"}, ["val_mspbe"])
    assert not review({"sigma_theta"}, ["mspbe"])


def size(name, n, d, device="cpu"):
    data = SimpleNamespace(train=range(n), moments=SimpleNamespace(b=range(d)))
    return SPEC[name].cohort_size(data, device)


def test_cohorts_shrink_as_the_data_grows():
    assert size("svrg", 20_000, 201) == 64
    assert size("svrg", 20_000, 201, "cuda") >= 2_000
    assert 1 < size("svrg", 10**7, 201) < 8
    assert size("svrg", 10**8, 5_000) == 1


@pytest.mark.parametrize("n", [10**6, 10**7])
def test_the_tables_of_a_saga_cohort_stay_under_600_megabytes(n):
    assert size("saga", n, 4) * n * 16 < 600e6
