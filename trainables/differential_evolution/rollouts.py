"""Scores any controller on the fixed problems of a split."""

import functools
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from trainables.differential_evolution.operators import Array
from trainables.differential_evolution.populations import Populations, log_cost
from trainables.differential_evolution.problems import INSTANCES, Benchmark, Problem
from trainables.learner import Params
from trainables.ppo.environments import ByMember

# Bounds a member's memory: the attention and the operators hold N × N × D numbers a population.
_NUMBERS_AT_ONCE = 4_000_000


class Rollouts(NamedTuple):
    scores: dict[str, float]
    timings: dict[str, float]


def roll_out(
    act: Callable[[Array, Array], Array],
    benchmark: Benchmark,
    split: str,
    params: Params,
    rngs: Sequence[np.random.Generator],
) -> list[Rollouts]:
    """Run each function of `split` on its first instances, to the end, once for each of `rngs`.

    `act` is given the observations of all members and, for each, whether it is still playing.
    """
    size, budget, members = params["population"], params["budget"], len(rngs)
    instances = INSTANCES[split][: params[f"{split}_runs"]]
    names, results, evaluating, began = [], [], 0.0, time.perf_counter()
    for dimension in benchmark.dimensions(params["dimension"]):
        problems = [Problem(f, dimension, i) for f in benchmark.functions[split] for i in instances]
        names += [f"f{problem.function}_d{dimension}" for problem in problems]
        together = max(1, _NUMBERS_AT_ONCE // (size * size * dimension))
        for start in range(0, len(problems), together):
            batch = problems[start : start + together] * members
            runs = Populations(batch, benchmark.upperbound, size, budget, rngs)
            own = ByMember(runs, members)
            while runs.live.any():
                own.step(act(own.observe(), np.asarray(own.live.any(1))))
            results.append([*map(own.split, (runs.best, runs.evaluations, runs.returns))])
            evaluating += runs.seconds_evaluating
    elapsed = time.perf_counter() - began

    t0 = _reference_milliseconds(params["dimension"], budget)
    t1, t2 = (1000 * seconds / len(names) / members for seconds in (evaluating, elapsed))
    times = {"T0": t0, "T1": t1, "T2": t2, "complexity": (t2 - t1) / t0}
    timings = {f"rollout_time/{name}": value for name, value in times.items()}
    by_member = np.concatenate(results, axis=2).swapaxes(0, 1)
    return [Rollouts(_scores(names, *own), timings) for own in by_member]


def _scores(names: list[str], costs: Array, evaluations: Array, returns: Array) -> dict[str, float]:
    scores = {"log_cost": log_cost(costs).mean(), "return": returns.mean()}
    for name in dict.fromkeys(names):
        own = np.array(names) == name
        scores |= {
            f"rollout_cost_mean/{name}": costs[own].mean(),
            f"rollout_cost_best/{name}": costs[own].min(),
            f"rollout_evaluations_mean/{name}": evaluations[own].mean(),
            f"rollout_evaluations_fewest/{name}": evaluations[own].min(),
            f"rollout_return_mean/{name}": returns[own].mean(),
            f"rollout_return_largest/{name}": returns[own].max(),
        }
    return {name: float(value) for name, value in scores.items()}


@functools.cache
def _reference_milliseconds(dimension: int, budget: int) -> float:
    """T0, this machine's speed: the mean of ten loops of `budget` rounds of plain arithmetic."""
    rng, loops, began = np.random.default_rng(0), 10, time.perf_counter()
    for _ in range(loops * budget):
        x = rng.random(dimension)
        _ = x / (x + 2), x * x, np.sqrt(x), np.log(x), np.exp(x)
    return 1000 * (time.perf_counter() - began) / loops
