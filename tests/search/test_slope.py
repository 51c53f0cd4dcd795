"""The warning that a search ended on a slope, beyond which its runs were stopped early."""

import math

import pytest

import tuner

RATE = {"min": 1e-3, "max": 1, "log": True}


def slopes(result):
    return [text for text in result.warnings if "ended better the" in text]


def noisy_descent(rate, steps):
    """Return the expected x² after descending ½x² from 3, with unit noise in the gradient."""
    decay = (1 - rate) ** (2 * steps)
    return 9 * decay + rate / (2 - rate) * (1 - decay)


def descend(trainings, seed):
    source = {"metric": {"name": "loss", "log": True}, "parameters": {"lr": RATE}, "seed": seed}
    source |= {"passes": 100, "budget": {"passes": 100 * trainings}}
    study = tuner.Study(source, can_pause=True)
    while run := study.ask():
        while study.report(run, noisy_descent(run.params["lr"], 5 * (run.passes + 1))):
            pass
    return study.result()


def test_a_short_search_that_misses_the_slow_starter_says_so():
    least = min(noisy_descent(rate / 1e4, 500) for rate in range(10, 1000))
    short = [descend(8, seed) for seed in range(4)]
    missed = [result for result in short if result.best.values[0] > 2 * least]
    assert missed
    assert all("the smaller their lr was" in "".join(slopes(result)) for result in missed)
    long = descend(20, seed=0)
    assert long.best.values[0] < 1.5 * least
    assert not slopes(long)


@pytest.mark.parametrize("goal", ["minimize", "maximize"])
@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (["stop", 1, 2, 3, 4], "smaller their x was, as far as 1, and no trial beyond"),
        ([4, 3, 2, 1, "stop", math.nan], "Trial 4, with 4, was stopped early"),
        (["stop", 1, 2, 3], None),
        (["stop", 1, 3, 2, 4], None),
        (["stop", 1, 1, 1, 1], None),
        ([5, "stop", 1, 2, 3, 4], None),
        (["stop", math.nan, 1, 2, 3, 4], None),
        ([1, 2, 3, 4, "stop"], None),
    ],
)
def test_it_takes_four_trials_in_order_and_a_stopped_one_beyond(tmp_path, goal, outcomes, expected):
    source = {"metric": {"name": "y", "goal": goal}, "method": "grid", "passes": 2}
    source["parameters"] = {"x": {"values": list(range(len(outcomes)))}}
    sign = 1 if goal == "minimize" else -1
    for number, outcome in enumerate(outcomes):
        with tuner.Study(source, tmp_path) as study:
            run = study.ask()
            if study.report(run, sign * 9) and outcome != "stop":
                study.report(run, sign * outcome)
        if outcome == "stop":
            tuner.stop(tmp_path, trial=number)
    with tuner.Study(source, tmp_path) as study:
        assert study.ask() is None
    assert [expected in text for text in slopes(study.result())] == ([True] if expected else [])
