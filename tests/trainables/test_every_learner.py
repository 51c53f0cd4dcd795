"""What every built-in must do, whatever its family."""

import math
import random

import numpy as np
import pytest
import torch

import trainables
from tests.trainables.built_ins import advance, build, curve, scores, tiny, tiny_data
from trainables import states

every = pytest.mark.parametrize("name", trainables.names())
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


def having(attribute):
    names = [name for name in trainables.names() if getattr(trainables.spec(name), attribute)]
    return pytest.mark.parametrize("name", names)


def resumed(name, cohort, device="cpu"):
    saved = states.to_bytes(cohort.state(0))
    fresh = build(name, device=device)
    fresh.load([states.from_bytes(saved)])
    return fresh


@every
def test_the_same_seed_gives_the_same_curve_whatever_else_runs(name):
    cohort, neighbour = build(name), build(name, seed=1)
    cohort.start()
    neighbour.start()
    own, other = [], []
    for turn in range(4):
        torch.manual_seed(turn)
        np.random.seed(turn)  # noqa: NPY002
        random.seed(turn)
        own += advance(name, cohort, 1)
        other += advance(name, neighbour, 1)
    assert own == curve(name)
    assert (other != own) == tiny(name).random


@every
def test_a_run_saved_midway_goes_on_with_the_same_curve(name):
    cohort = build(name)
    cohort.start()
    first_half = advance(name, cohort, 2)
    fresh = resumed(name, cohort)
    assert first_half + advance(name, fresh, 2) == curve(name)
    assert first_half + advance(name, cohort, 2) == curve(name)
    if trainables.spec(name).tested:
        assert fresh.test(0) == cohort.test(0)


@every
def test_the_declared_metrics_are_reported(name):
    unavailable = getattr(tiny_data(name), "unavailable", {})
    declared = {metric.name for metric in trainables.spec(name).metrics} - set(unavailable)
    for reported in curve(name):
        assert declared <= set(reported)
        assert all(math.isfinite(reported[metric]) for metric in declared)


@every
def test_a_huge_step_diverges_or_scores_poorly(name):
    objective = trainables.spec(name).metrics[0]
    sign = 1 if objective.goal == "maximize" else -1
    cohort = build(name, {**tiny(name).params, **tiny(name).huge})
    try:
        cohort.start()
        for _ in range(4):
            (metrics,) = cohort.step()
            if metrics.get("diverged") or not math.isfinite(value := metrics[objective.name]):
                return
    except trainables.Diverged as error:
        assert str(error)
        return
    assert sign * value <= max(sign * reported[objective.name] for reported in curve(name))


@every
def test_the_weights_can_be_exported(name):
    cohort = build(name)
    cohort.start()
    cohort.step()
    arrays = dict(states.named_arrays(cohort.weights(0)))
    assert arrays
    assert all(array.dtype != object for array in arrays.values())


@having("presets")
def test_the_paper_preset_runs_for_a_few_updates(name):
    cohort = build(name, {"preset": "paper", **tiny(name).paper})
    (metrics,) = cohort.step()
    assert math.isfinite(scores(name, metrics)[trainables.spec(name).metrics[0].name])


@pytest.mark.gpu
@needs_cuda
@having("gpu_from")
def test_it_runs_and_resumes_on_cuda(name):
    cohort = build(name, device="cuda")
    cohort.start()
    advance(name, cohort, 2)
    fresh = resumed(name, cohort, "cuda")
    (expected,), (found,) = advance(name, cohort, 1), advance(name, fresh, 1)
    assert all(map(math.isfinite, expected.values()))
    assert found == pytest.approx(expected, rel=1e-2)
