"""Each built-in at a size that runs in a moment.

A family's `tests/trainables/FAMILY/tiny.py` defines `TINY`, a `Tiny` for each of its names.
"""

import functools
import importlib
from dataclasses import dataclass, field
from pathlib import Path

import trainables


@dataclass(frozen=True)
class Tiny:
    params: dict
    """Settings under which four passes take well under a second."""
    huge: dict
    """Laid over `params`: step sizes far too large."""
    data: dict | None = None
    paper: dict = field(default_factory=dict)
    """Laid over the `paper` preset, to cut its first pass to a few updates."""
    random: bool = True
    """False for a learner that draws nothing, so that its seed must not matter."""


@functools.cache
def _all():
    return {
        name: found
        for path in sorted(Path(__file__).parent.glob("*/tiny.py"))
        for name, found in importlib.import_module(
            f"tests.trainables.{path.parent.name}.tiny"
        ).TINY.items()
    }


def tiny(name):
    assert name in _all(), f"add {name} to TINY in tests/trainables/FAMILY/tiny.py"
    return _all()[name]


@functools.cache
def tiny_data(name):
    declared = trainables.spec(name).data
    return declared.load(tiny(name).data) if declared else tiny(name).data


def build(name, params=None, seed=0, device="cpu"):
    """A cohort of one, with the tiny settings unless `params` are given."""
    params = tiny(name).params if params is None else params
    return trainables.spec(name).build([params], tiny_data(name), seed, device)


def scores(name, metrics):
    """The declared metrics among `metrics`. Diagnostics may hold timings, which never repeat."""
    declared = [metric.name for metric in trainables.spec(name).metrics]
    return {key: float(metrics[key]) for key in declared if key in metrics}


def repeatable(metrics):
    """The numbers among `metrics`, without timings and histograms."""
    timed = ("rollout_time/", "train_seconds", "validation_seconds")
    numbers = {key: value for key, value in metrics.items() if isinstance(value, int | float)}
    return {key: float(value) for key, value in numbers.items() if not key.startswith(timed)}


def advance(name, cohort, passes):
    return [scores(name, cohort.step()[0]) for _ in range(passes)]


@functools.cache
def curve(name, seed=0, device="cpu"):
    """The scores of passes 1 to 4."""
    cohort = build(name, seed=seed, device=device)
    cohort.start()
    passes = advance(name, cohort, 4)
    cohort.close()
    return passes
