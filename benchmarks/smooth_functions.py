"""`method: auto` beside TPE and Optuna's GP on smooth functions, whose minimum is 0.

    python -m benchmarks.smooth_functions [METHOD]... [--trials 20 60] [--seeds 6]

Each seed shifts the optimum, so that it is not in the middle. The figures are geometric means.
The method `auto-IDEA` is auto without that idea, as in `benchmarks.arena`.
"""

import argparse
import contextlib
import math
import random
import statistics
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import tuner
from benchmarks.arena import without


def branin(x):
    a, b = 15 * x[0] - 5, 15 * x[1]
    valley = b - 5.1 * a**2 / (4 * math.pi**2) + 5 * a / math.pi - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * (math.cos(a) + 1)


def bowl(x, centre):
    return sum(
        3**at * (one - own) ** 2 for at, (one, own) in enumerate(zip(x, centre, strict=True))
    )


def rosenbrock(x, centre):
    z = [1 + 3 * (one - own) for one, own in zip(x, centre, strict=True)]
    return sum(100 * (z[at + 1] - z[at] ** 2) ** 2 + (1 - z[at]) ** 2 for at in range(len(z) - 1))


def cliff(x, centre):
    """It improves up to an edge, and diverges beyond it."""
    room = centre[0] + centre[1] - x[0] - x[1]
    return room + (x[0] - centre[0]) ** 2 if room >= 0 else math.nan


class Function(NamedTuple):
    size: int
    value: Callable
    power: int = 1
    """The search sees this power of the value, so that what it sees can span many decades."""


FUNCTIONS = {
    "Branin, 2 parameters": Function(2, lambda x, centre: branin(x)),
    "cliff, 2": Function(2, cliff),
    "bowl, 4": Function(4, bowl),
    "Rosenbrock, 4": Function(4, rosenbrock),
    "decades, 2": Function(2, bowl, power=6),
    "bowl in 3 of 30": Function(30, lambda x, centre: bowl(x[:3], centre[:3])),
}


def best_found(method, size, function, power, trials, seed):
    """A search in which every trial diverges scores 1, which is worse than most of the cliff."""
    method, _, idea = method.partition("-")
    rng = random.Random(seed)
    centre, names = [rng.uniform(0.1, 0.9) for _ in range(size)], [f"x{at}" for at in range(size)]
    spec = {"metric": "loss", "method": method, "trials": trials, "passes": 1, "seed": seed}
    study = tuner.Study({**spec, "parameters": {n: {"min": 0.0, "max": 1.0} for n in names}})
    with without(idea) if idea else contextlib.nullcontext():
        while run := study.ask():
            study.report(run, function([run.params[name] for name in names], centre) ** power)
    return max(best.value ** (1 / power), 1e-12) if (best := study.result().best) else 1


def summary(logarithms):
    """Give the geometric mean, and the factor that one standard error amounts to."""
    error = statistics.stdev(logarithms) / math.sqrt(len(logarithms))
    return f"{math.exp(statistics.fmean(logarithms)):.2g} (×{math.exp(error):.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=["auto", "tpe", "gp"])
    parser.add_argument("--trials", type=int, nargs="*", default=[20, 60])
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the functions whose names contain this")
    options = parser.parse_args()
    functions = {name: one for name, one in FUNCTIONS.items() if options.only in name}
    warnings.simplefilter("ignore")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    print(f"| method | trials | {' | '.join(functions)} | CPU ms a trial |")
    for trials in options.trials:
        for method in options.methods:
            began = time.process_time()
            found = [
                [math.log(best_found(method, *one, trials, seed)) for seed in seeds]
                for one in functions.values()
            ]
            cost = (time.process_time() - began) / (len(found) * len(seeds) * trials)
            cells = " | ".join(map(summary, found))
            print(f"| {method} | {trials} | {cells} | {1000 * cost:.0f} |", flush=True)


if __name__ == "__main__":
    main()
