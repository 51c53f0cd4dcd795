"""What 20 earlier trials gain, and what those of another task cost, on recorded learning curves.

    python -m benchmarks.learn_from TABLES --method tpe

TABLES is a folder of files FAMILY-TASK.npz. Each has `x` (a row for each configuration, with
numbers in [0, 1] and choices as integers), `loss` (rows by seeds by passes), `levels` (each axis's
number of choices, or 0), `weights` (each axis's importance) and `log`. A configuration gets the
curve of the nearest row. The search sees half of the seeds, and its winner is scored on the others.
Regret is 0 for the table's best row and 1 for its median row, or for anything worse.
"""

import argparse
import csv
import math
import random
import statistics
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np

import tuner

EARLIER_TRIALS = 20
SOURCES = ("none", "same task", "related task", "unrelated")


class Table:
    def __init__(self, path):
        self.name, self.family = path.stem, path.stem.partition("-")[0]
        with np.load(path) as file:
            self.x, self.levels, self.weights = file["x"], file["levels"], file["weights"]
            loss, self.log = file["loss"], bool(file["log"])
        half = loss.shape[1] // 2
        self.curves, self.passes = loss[:, : max(half, 1)], loss.shape[2]
        final = loss[:, half:, -1].astype(float)
        final = np.log(np.maximum(final, 1e-300)) if self.log else final
        self.truth = np.where(np.isfinite(final), final, np.inf).mean(axis=1)
        self.parameters = {
            f"p{axis}": {"values": list(range(count))} if count else {"min": 0.0, "max": 1.0}
            for axis, count in enumerate(self.levels.tolist())
        }

    def row(self, params):
        point = np.array([params[name] for name in self.parameters])
        gaps = np.where(self.levels > 0, 0.5 * (self.x != point), self.x - point)
        return int((np.nan_to_num(gaps, nan=0.29) ** 2 @ self.weights).argmin())

    def curve(self, params, seed):
        column = random.Random(f"{params}/{seed}").randrange(self.curves.shape[1])
        return self.curves[self.row(params), column].tolist()

    def regret(self, params):
        best, usual = self.truth.min(), np.median(self.truth[np.isfinite(self.truth)])
        return min(1.0, float((self.truth[self.row(params)] - best) / (usual - best)))

    def is_related(self, other):
        """Tasks of one family, learner and space. An RL task's name ends in its learner."""
        learners = {table.name.rpartition("_")[2] for table in (self, other)}
        alike = other.family == self.family and other.parameters == self.parameters
        return other is not self and alike and (self.family != "rl" or len(learners) == 1)


def write_earlier(table, path, rng, *, shuffled=False):
    """Write the results of a random search. Shuffled, they look right and say nothing."""
    points = [
        {
            name: rng.choice(entry["values"]) if "values" in entry else rng.random()
            for name, entry in table.parameters.items()
        }
        for _ in range(EARLIER_TRIALS)
    ]
    values = [table.curve(point, "earlier")[-1] for point in points]
    if shuffled:
        values = rng.sample(values, len(values))
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*table.parameters, "loss"])
        writer.writerows([*p.values(), value] for p, value in zip(points, values, strict=True))


def search(table, method, trainings, seed, learn_from):
    spec = {
        "metric": {"name": "loss", "log": table.log},
        "parameters": table.parameters,
        "method": method,
        "seed": seed,
        "learn_from": learn_from,
    }
    # Only `auto` stops runs early by itself. For the others a run's last value is all that counts.
    by_pass = method == "auto"
    if by_pass:
        spec |= {"passes": table.passes, "budget": {"passes": trainings * table.passes}}
    else:
        spec |= {"passes": 1, "trials": trainings}
    study = tuner.Study(spec, can_pause=by_pass)
    while run := study.ask():
        curve = table.curve(run.params, run.seed)[0 if by_pass else -1 :]
        while study.report(run, curve[int(run.passes)]):
            pass
    best = study.result().best
    return table.regret(best.params) if best else 1.0


def measure(table, tables, arguments, repeat, scratch):
    """Return the regret with each kind of source. A task without a relative learns nothing."""
    rng = random.Random(f"{table.name}/{arguments.seed}/{repeat}")
    seed, relatives = rng.getrandbits(31), list(filter(table.is_related, tables))
    regrets = {"none": search(table, arguments.method, arguments.trainings, seed, None)}
    origins = table, rng.choice(relatives) if relatives else None, table
    for source, origin in zip(SOURCES[1:], origins, strict=True):
        regrets[source] = regrets["none"]
        if origin:
            write_earlier(origin, scratch, rng, shuffled=source == "unrelated")
            regrets[source] = search(table, arguments.method, arguments.trainings, seed, scratch)
    return regrets


def overall(by_family):
    """Return the mean of the families' means, and its standard error over the repeats."""
    means, variances = [], []
    for tasks in by_family.values():
        means.append(statistics.fmean(map(statistics.fmean, tasks.values())))
        within = (statistics.variance(values) / len(values) for values in tasks.values())
        variances.append(sum(within) / len(tasks) ** 2)
    return statistics.fmean(means), math.sqrt(sum(variances)) / len(means), means


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--method", default="tpe")
    parser.add_argument("--trainings", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=10, help="at least 2")
    parser.add_argument(
        "--per-family", type=int, default=0, help="repeat a small family's tasks up to this total"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tables = [Table(path) for path in sorted(arguments.tables.glob("*.npz"))]
    found = {source: defaultdict(lambda: defaultdict(list)) for source in SOURCES}
    with tempfile.TemporaryDirectory() as folder:
        for table in tables:
            size = sum(other.family == table.family for other in tables)
            for repeat in range(max(arguments.repeats, math.ceil(arguments.per_family / size))):
                regrets = measure(table, tables, arguments, repeat, Path(folder, "earlier.csv"))
                for source, regret in regrets.items():
                    found[source][table.family][table.name].append(regret)
    families = list(found["none"])
    print(f"| earlier trials | {' | '.join(families)} | all |\n{'| --- ' * (len(families) + 2)}|")
    for source, by_family in found.items():
        mean, error, means = overall(by_family)
        cells = " | ".join(f"{one:.3f}" for one in means)
        print(f"| {source} | {cells} | {mean:.3f} ± {error:.3f} |")


if __name__ == "__main__":
    main()
