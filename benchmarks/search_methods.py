"""How many passes each search method needs, and what confirmation buys.

    python -m benchmarks.search_methods [svrg|scsg] [--datasets 10]

It counts passes, not seconds, so it may share the machine. Dataset k also has search seed k.
"""

import argparse
import math
import statistics
import tempfile
from pathlib import Path

from threadpoolctl import threadpool_limits

import trainables
from benchmarks.inline import sweep_inline
from tuner import config
from tuner.observer import Observer
from tuner.search.ranking import ranked

GRID = {
    "sigma_theta": {"values": [1e-2, 1e-3, 1e-4, 1e-5, 1e-6]},
    "sigma_omega": {"values": [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6]},
}
SHIPPED = config.load("svrg.yaml").source
RANDOM_TRIALS = 250
FURTHER_SEEDS = range(1000, 1020)


class Meter(Observer):
    """The passes that the whole sweep had spent when each trial completed."""

    def __init__(self):
        self.spent, self.completions = 0, []

    def passes(self, run, first, rows):
        self.spent += sum(row["pass"] > 0 for row in rows) * (run.phase == "search")

    def ended(self, run):
        if run.state == "complete" and run.phase == "search":
            self.completions.append((self.spent, run.value))

    def passes_to(self, target):
        return next((spent for spent, value in self.completions if value <= target), math.inf)

    def best_within(self, passes):
        return min(value for spent, value in self.completions if spent <= passes)


def search(learner, seed, *, passes=math.inf, target=math.inf, **keys):
    """Stops early once it has spent `passes` and reached `target`."""
    meter = Meter()
    source = {**SHIPPED, "trainable": learner, "data": {"seed": seed}, "seed": seed}
    source |= {"confirm": None, "early_terminate": None, "keep_checkpoints": 0, **keys}
    with tempfile.TemporaryDirectory() as out:
        result = sweep_inline(
            source,
            Path(out),
            workers=2,
            observers=[meter],
            until=lambda _: meter.spent >= passes and meter.passes_to(target) < math.inf,
        )
    return meter, result


def on_further_seeds(learner, seed, trials):
    """Each trial's geometric mean mspbe; infinite if it diverged on any seed."""
    spec = trainables.spec(learner)
    data = spec.data.load({"seed": seed})
    finals = []
    for further in FURTHER_SEEDS:
        cohort = spec.build([trial.params for trial in trials], data, further)
        for _ in range(SHIPPED["passes"]):
            rows = cohort.step()
        finals.append([row["mspbe"] if row["mspbe"] < 1e6 else math.inf for row in rows])
    return [statistics.geometric_mean(values) for values in zip(*finals, strict=True)]


def one_dataset(learner, seed, halvings, passes_only):
    grid, _ = search(learner, seed, method="grid", parameters=GRID, trials=None)
    target = grid.best_within(math.inf)
    random, _ = search(learner, seed, method="random", trials=RANDOM_TRIALS)
    hits = sum(value <= target for _, value in random.completions)
    # The wait for a hit is geometric. With no hit at all, this is a lower bound.
    needed = {"grid": grid.spent, "random": random.spent / max(hits, 1)}
    if passes_only:
        for label, rule in {"TPE": None, **halvings}.items():
            meter, _ = search(learner, seed, passes=0, target=target, early_terminate=rule)
            needed[label] = meter.passes_to(target)
        return needed, {}, None
    meters, winners = {}, None
    for label, rule in halvings.items():
        confirm = SHIPPED["confirm"] if rule == SHIPPED["early_terminate"] else None
        meters[label], result = search(learner, seed, early_terminate=rule, confirm=confirm)
        if confirm:
            pair = [ranked(result.sweep.objectives, result.records)[0], result.best]
            estimate = result.confirmation.estimate
            further = on_further_seeds(learner, seed, pair)
            winners = pair[0].value, further[0], estimate.mean if estimate else math.inf, further[1]
    most = max(meter.spent for meter in meters.values())
    plain, _ = search(learner, seed, passes=most, target=target)
    needed |= {label: m.passes_to(target) for label, m in {"TPE": plain, **meters}.items()}
    ratios = {k: m.best_within(m.spent) / plain.best_within(m.spent) for k, m in meters.items()}
    return needed, ratios, winners


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("learners", nargs="*", default=["svrg", "scsg"])
    parser.add_argument("--datasets", type=int, default=10)
    parser.add_argument("--min-iter", type=int, nargs="*", default=[4], help="beside the shipped")
    parser.add_argument("--passes-only", action="store_true", help="stop at the grid's best")
    options = parser.parse_args()
    shipped = SHIPPED["early_terminate"]
    halvings = {
        f"TPE with halving, min_iter {first}": {**shipped, "min_iter": first}
        for first in sorted({*options.min_iter, shipped["min_iter"]})
    }
    for learner in options.learners:
        rows = []
        for seed in range(options.datasets):
            rows.append(one_dataset(learner, seed, halvings, options.passes_only))
            print(learner, seed, *rows[-1], flush=True)
        print(f"\n| {learner} | mean passes to the grid's best | mspbe against TPE's |")
        for label in rows[0][0]:
            reached = [row[0][label] for row in rows if row[0][label] < math.inf]
            missed = len(rows) - len(reached)
            passes = f"{statistics.fmean(reached):,.0f}" + f" ({missed} never)" * bool(missed)
            ratios = [row[1][label] for row in rows if label in row[1]]
            ratio = f"{statistics.geometric_mean(ratios):.2f}" if ratios else ""
            print(f"| {label} | {passes} | {ratio} |")
        if options.passes_only:
            continue
        columns = zip(*(row[2] for row in rows), strict=True)
        means = [f"{statistics.geometric_mean(column):.3g}" for column in columns]
        print("Unconfirmed winner: reported {}, on 20 further seeds {}.".format(*means[:2]))
        print("Confirmed winner: reported {}, on 20 further seeds {}.".format(*means[2:]))
        print(f"They differ on {sum(row[2][1] != row[2][3] for row in rows)} of {len(rows)}.\n")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
