import sys

import numpy as np
import pytest

import trainables
from trainables.differential_evolution import problems
from trainables.differential_evolution.populations import Populations, scientific
from trainables.differential_evolution.problems import Costs, Problem

DATA = trainables.spec("rl_de").data
BEST_1_BIN = [0, 0, 0.7, 0, 0, 0.9, 0]


def populations(functions, budget, **options):
    chosen = [Problem(function, 2, 1) for function in functions]
    return Populations(chosen, 5, 10, budget, [np.random.default_rng(0)], **options)


def step(runs):
    return runs.step(np.tile(BEST_1_BIN, (*runs.costs.shape, 1)))


def test_costs_are_written_as_mantissa_and_exponent():
    mantissas, exponents = scientific(np.array([0, 1, 250, -0.003]))
    assert mantissas == pytest.approx([0, 0.1, 0.25, -0.3])
    assert exponents.tolist() == [0, 1, 3, -2]


@pytest.mark.parametrize(
    ("function", "base", "offset"),
    [(1, 1, 0), (24, 24, 0), (103, 1, 10), (104, 8, 0), (113, 7, 0), (130, 21, 1000)],
)
def test_the_cost_at_the_optimum_is_only_the_noises_offset(function, base, offset):
    cocoex = pytest.importorskip("cocoex")
    optimum = cocoex.BareProblem("bbob", base, 5, 2500).best_parameter()
    costs = Costs([Problem(function, 5, 2500)], upperbound=8)
    found = costs((np.array([[optimum]]) / 8 + 1) / 2, np.array([True]))
    assert found.item() == pytest.approx(offset, abs=1e-6)


@pytest.mark.parametrize(("dimension", "instance"), [(2, 1), (5, 1500), (20, 100_000)])
def test_without_coco_the_noiseless_costs_are_the_same(dimension, instance, monkeypatch):
    pytest.importorskip("cocoex")
    every = [Problem(function, dimension, instance) for function in range(1, 25)]
    points, live = np.random.default_rng(0).random((24, 10, dimension)), np.ones(24, bool)
    expected = Costs(every, upperbound=8)(points, live)
    monkeypatch.setattr(problems, "_HAS_COCO", False)
    monkeypatch.setitem(sys.modules, "cocoex", None)
    assert Costs(every, upperbound=8)(points, live) == pytest.approx(expected, rel=1e-10)
    with pytest.raises(trainables.DataError, match="pip install coco-experiment"):
        DATA.load({"suite": "bbob-noisy"})


def test_a_run_ends_when_it_is_solved_or_another_generation_would_pass_the_budget():
    runs = populations([1, 24], budget=805)
    while runs.live.any():
        step(runs)
    assert runs.best[0] <= 1e-8 < runs.best[1]
    assert runs.evaluations[0] < runs.evaluations[1] == 800


@pytest.mark.parametrize("log_reward", [False, True])
def test_rewards_add_up_to_the_fall_of_the_best_cost(log_reward):
    runs = populations([2, 15], budget=160, log_reward=log_reward)
    first = runs.best
    total = sum(step(runs).rewards for _ in range(15))
    share = runs.best / first
    assert total == pytest.approx(-np.log10(share) if log_reward else 1 - share)
    assert (total > 0).all()


def test_only_a_better_trial_replaces_its_parent_which_enters_the_archive():
    runs = populations([15], budget=200)
    points, costs = runs.points[0], runs.costs[0]
    step(runs)
    moved = (runs.points[0] != points).any(1)
    assert 0 < moved.sum() == runs.archived[0] < 10
    assert np.array_equal(moved, runs.costs[0] < costs)
    assert np.array_equal(runs.archive[0, : moved.sum()], points[moved])
    for _ in range(10):
        step(runs)
    assert runs.archived[0] == 10
    assert ((runs.points >= 0) & (runs.points <= 1)).all()


@pytest.mark.parametrize(("suite", "total"), [("bbob", 24), ("bbob-noisy", 30)])
def test_test_functions_are_held_out_unless_all_are_asked_for(suite, total):
    difficult = DATA.load({"suite": suite}).functions
    easy = DATA.load({"suite": suite, "difficulty": "easy"}).functions
    assert len(difficult["train"]) == 8
    assert len({*difficult["train"], *difficult["test"]}) == 8 + len(difficult["test"]) == total
    assert (easy["train"], easy["test"]) == (difficult["test"], difficult["train"])
    assert difficult["validation"] == difficult["train"]
    assert len(DATA.load({"suite": suite, "test_all": True}).functions["test"]) == total
