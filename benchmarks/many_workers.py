"""Measures how busy one driver keeps many simulated workers, on trials of 30 passes of 1 s.

python -m benchmarks.many_workers [--method auto] [--workers 1000] [--seconds 90] [--cpu-time]

The budget pays for four trainings on each worker. A trial starts only if all of it can be paid for,
so from 90 s on it is the budget that leaves workers idle. `--seconds inf` runs to the end.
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
REPORT_SECONDS = 15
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


def simulate(out, workers, clock=time.perf_counter, observers=(), must_stop=None, **keys):
    """Run a sweep of `Curve` in the folder `out`, and return the engine that `must_stop` sees."""
    space = {name: {"min": 0.0, "max": 1.0} for name in BEST}
    source = {"trainable": Curve, "metric": "loss", "passes": PASSES, "parameters": space}
    # Runs of 30 s are never due for a checkpoint, but the executors go by the real clock.
    sweep = config.load(source | {"checkpoint_every": 86_400} | keys)
    inputs = SweepInputs.prepare(sweep, print)
    engine = SimulatedEngine(workers, PASS_SECONDS, sweep.specs, clock)
    with store.Writer(store.Folder.create("", out), (sweep, {})) as writer:
        run_session(
            writer,
            inputs,
            observers,
            EngineOptions("local"),
            lambda: contextlib.closing(engine),
            lambda: bool(must_stop and must_stop(engine)),
        )
    return engine


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--method", default="auto")
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=(TRAININGS_A_WORKER - 1) * PASSES)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine; it leaves out disk waits"
    )
    options, reported_at = parser.parse_args(), 0.0
    workers, clock = options.workers, time.process_time if options.cpu_time else time.perf_counter
    budget = {"passes": workers * TRAININGS_A_WORKER * PASSES}

    def report(engine):
        now = engine.now
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(
            f"after {now:.0f} s: workers {engine.busy_share(now):.1%} busy (at least 90%), "
            f"{len(engine.trial_starts):,} trials, the driver {1 - engine.waited / now:.0%} busy, "
            f"{peak_gb:.2f} GB with the simulated workers (under 1)",
            flush=True,
        )

    def must_stop(engine):
        nonlocal reported_at
        if engine.turns and engine.now >= min(reported_at + REPORT_SECONDS, options.seconds):
            reported_at = engine.now
            report(engine)
        return reported_at >= options.seconds

    keys = {"method": options.method, "seed": options.seed, "budget": budget}
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "sweep")
        engine = simulate(out, workers, clock, [choose_progress(True)], must_stop, **keys)
        if reported_at < options.seconds:
            report(engine)
        if best := Result(store.read(store.Folder(out))).best:
            print(f"the best trial's true loss is {true_loss(best.params):.3f}")


if __name__ == "__main__":
    main()
