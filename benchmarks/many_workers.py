"""Measures how busy one driver keeps many simulated workers, on trials of 30 passes of 1 s.

python -m benchmarks.many_workers [--method auto] [--workers 1000] [--trials N] [--cpu-time]

The sweep has a budget of passes that lasts about two minutes, unless --trials is given.
"""

import argparse
import contextlib
import math
import random
import resource
import tempfile
import time
from pathlib import Path

from benchmarks.simulated import SimulatedEngine
from trainables import Learner
from tuner import config, store
from tuner.driver.session import EngineOptions, run_session
from tuner.inputs.sweep_inputs import SweepInputs
from tuner.reporting.progress import choose_progress
from tuner.result import Result

PASSES, PASS_SECONDS, TRAININGS_A_WORKER = 30, 1.0, 4
BEST = {"a": 0.2, "b": 0.7, "c": 0.35, "d": 0.9, "e": 0.6, "f": 0.15}


def true_loss(params):
    return math.dist([params[name] for name in BEST], BEST.values())


class Curve(Learner):
    """It falls towards `true_loss`, at a pace of its own and with noise."""

    passes = 0

    def step(self):
        self.passes += 1
        noise = random.Random(f"{self.params}/{self.seed}/{self.passes}").gauss(0, 0.01)
        ahead = (0.5 + self.params["a"]) * (1 / self.passes - 1 / PASSES)
        return {"loss": true_loss(self.params) + ahead + noise}

    def state(self):
        return {"passes": self.passes}

    def load(self, state):
        self.passes = state["passes"]


def simulate(out, workers, clock=time.perf_counter, observers=(), **keys):
    """Run a sweep of `Curve` in the folder `out`, and return its engine."""
    space = {name: {"min": 0.0, "max": 1.0} for name in BEST}
    source = {"trainable": Curve, "metric": "loss", "passes": PASSES, "parameters": space}
    sweep = config.load(source | keys)
    inputs = SweepInputs.prepare(sweep, print)
    engine = SimulatedEngine(workers, PASS_SECONDS, sweep.specs, clock)
    with store.Writer(store.Folder.create("", out), (sweep, {})) as writer:
        run_session(
            writer, inputs, observers, EngineOptions("local"), lambda: contextlib.closing(engine)
        )
    return engine


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--method", default="auto")
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--trials", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine; it leaves out disk waits"
    )
    options = parser.parse_args()
    keys = {"method": options.method, "seed": options.seed}
    budget = options.workers * TRAININGS_A_WORKER * PASSES
    keys |= {"trials": options.trials} if options.trials else {"budget": {"passes": budget}}
    clock = time.process_time if options.cpu_time else time.perf_counter
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "sweep")
        engine = simulate(out, options.workers, clock, [choose_progress(True)], **keys)
        seconds, last_start = engine.now, engine.trial_starts[-1]
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        best = Result(store.read(store.Folder(out))).best
    print(
        f"{options.method} on {options.workers:,} workers: {len(engine.trial_starts):,} trials and "
        f"{len(engine.pass_starts):,} passes in {seconds:.0f} s; "
        f"the winner's true loss is {true_loss(best.params):.3f}\n"
        f"  workers busy: {engine.busy_share(last_start):.1%} until the last trial starts, after "
        f"{last_start:.0f} s (at least 90%), and {engine.busy_share(seconds):.1%} to the end\n"
        f"  the driver: {seconds - engine.waited:.1f} s of work, "
        f"{1000 * (seconds - engine.waited) / engine.results:.2f} ms a result, in "
        f"{engine.turns:,} turns; {peak_gb:.2f} GB with the simulated workers (under 1 GB)"
    )


if __name__ == "__main__":
    main()
