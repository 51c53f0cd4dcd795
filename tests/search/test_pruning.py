import pytest

from tests.toys import source

HALVING = {"type": "hyperband", "min_iter": 1, "eta": 2}


def scripted(*curves, **keys):
    return source("Scripted", {"curve": {"values": list(curves)}}, method="grid", **keys)


def ends(result):
    return [(trial.state, trial.passes) for trial in result.records]


def test_halving_stops_single_trials_at_their_rung_and_nan_does_no_harm(inline):
    curves = [["nan"], ["inf"], [2, 2, 2], [3, 0, 0], [1, 1, 1], [1.5, 1.5, 0]]
    result = inline(scripted(*curves, early_terminate=HALVING, passes=3))
    diverged = [("diverged", 1)] * 2
    assert ends(result) == [
        *diverged,
        ("complete", 3),
        ("pruned", 1),
        ("complete", 3),
        ("complete", 3),
    ]


@pytest.mark.parametrize(("strict", "state"), [(False, "complete"), (True, "pruned")])
def test_strict_compares_the_value_at_the_rung_not_the_best_so_far(inline, strict, state):
    rule = {**HALVING, "min_iter": 2, "strict": strict}
    assert ends(inline(scripted([2, 2, 2], [1, 3, 3], early_terminate=rule)))[1][0] == state


def test_members_of_a_cohort_are_pruned_one_by_one_and_leave_the_kernel(inline):
    herd = source("Herd", {"x": {"min": 1, "max": 8, "step": 1}}, method="grid")
    result = inline(herd, early_terminate=HALVING)
    assert ends(result) == [("complete", 3)] * 2 + [("pruned", 2)] * 2 + [("pruned", 1)] * 4
    assert [row["herd"] for row in result.best.history] == [8, 4, 2]


def test_the_median_rule_keeps_the_better_half_and_does_not_halve_it_again(inline):
    herd = source("Herd", {"x": {"min": 1, "max": 12, "step": 1}}, method="grid", passes=5)
    assert (
        ends(inline(herd, early_terminate="median")) == [("complete", 5)] * 6 + [("pruned", 1)] * 6
    )


def test_rungs_survive_a_resume(inline, tmp_path):
    sweep = scripted([1, 1, 1], [2, 2, 2], early_terminate=HALVING)
    inline(sweep, tmp_path / "s", trials=1)
    assert ends(inline(sweep, tmp_path / "s")) == [("complete", 3), ("pruned", 1)]
