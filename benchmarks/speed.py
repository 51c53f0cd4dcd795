"""Every speed figure, beside its peer and its target. Needs an otherwise idle machine.

python -m benchmarks.speed [MEASURE ...] [--seed 0]
"""

import argparse
import compileall
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import cpu_kernels
from benchmarks.timing import command_seconds, ours, peer

REPEATS = 3


def svrg(trials, seed, **keys):
    """The reference workload: TPE, 50 passes, stopping only for divergence."""
    return ours("svrg.yaml", method="tpe", trials=trials, seed=seed, confirm=None, **keys)


def versus(what, mine, theirs, target):
    print(
        f"{what}: {theirs.seconds:.1f} s / {mine.seconds:.1f} s = "
        f"{theirs.seconds / mine.seconds:.2f}× faster (target {target}×); "
        f"best {mine.best:.3g}, the peer's {theirs.best:.3g}"
    )


def kernels(seed):
    with threadpool_limits(1):
        cpu_kernels.main()


def reference(seed):
    theirs = peer("tune_svrg", 256, seed)
    for engine, target in (("local", 8), ("ray", 3)):
        mine = svrg(256, seed, engine=engine)
        versus(f"256 trials on {engine} against stock Tune", mine, theirs, target)
        print(f"  {mine.first_result:.1f} s to the first result, then {mine.search:.1f} s more")


def quality(seed):
    seeds = range(seed, seed + 5)
    for name, best in (
        ("tuner", [svrg(256, one, engine="local").best for one in seeds]),
        ("stock Tune", [peer("tune_svrg", 256, one).best for one in seeds]),
    ):
        values = ", ".join(f"{value:.3g}" for value in best)
        print(f"{name}'s best: {values}; geometric mean {statistics.geometric_mean(best):.3g}")


def large(seed):
    mine = svrg(2048, seed)
    versus("2,048 trials against Optuna alone", mine, peer("optuna_svrg", 2048, seed), 2)
    versus("2,048 trials against stock Tune", mine, peer("tune_svrg", 2048, seed), 5)


def trivial(seed):
    mine = ours("own.yaml", trials=2000, method="random", seed=seed)
    versus("a trivial function against stock Tune", mine, peer("tune_trivial", 2000, seed), 5)


def scale(seed):
    for method in ("random", "tpe"):
        few, many = (ours("own.yaml", trials=n, method=method, seed=seed) for n in (2000, 20_000))
        print(
            f"20,000 against 2,000 {method} trials: {many.seconds:.1f} s / {few.seconds:.1f} s = "
            f"{many.seconds / few.seconds:.1f}× (at most 12×); the driver peaks at "
            f"{many.driver_gb:.2f} GB (under 1) and spends {many.driver_cpu / 20:.2f} ms a trial"
        )


def workers(seed):
    one, two = (svrg(1024, seed, workers=count).search for count in (1, 2))
    print(f"two workers against one: {one:.1f} s / {two:.1f} s = {one / two:.2f}× (target 1.7×)")


def driver(seed):
    """Each pass outlasts a batch, so it is a result of its own."""
    count, passes = 8, 120
    keys = {"trainable": "train.py:dozing", "method": "random", "resources": {"cpu": 2 / count}}
    run = ours("own.yaml", trials=count, workers=count, passes=passes, seed=seed, **keys)
    print(f"the driver spends {1000 * run.driver_cpu / (count * passes):.1f} ms on a result")


def engines(seed):
    def share(part, whole):
        return f"{part:.1f} s / {whole:.1f} s = {part / whole:.0%}"

    def medians(run):
        pairs = [[run(engine) for engine in ("local", "ray")] for _ in range(REPEATS)]
        columns = list(zip(*pairs, strict=True))
        first = statistics.median(timing.first_result for timing in columns[0])
        return first, *(statistics.median(t.seconds for t in column) for column in columns)

    first, local, ray = medians(lambda e: ours("own.yaml", trials=20, seed=seed, engine=e))
    print(f"the local engine's first result: {first:.1f} s (within 2 s)")
    print(f"20 trivial trials, local against Ray: {share(local, ray)} (under 33%)")
    _, local, ray = medians(lambda e: ours("svrg.yaml", seed=seed, engine=e))
    print(f"svrg.yaml, local against Ray: {share(local, ray)} (at most 60%)")


def state(seed):
    """The time to write the state is that of `numpy.save` and a sync, on the same disk."""
    size = 300_000_000
    with tempfile.TemporaryFile() as file:
        array, began = np.ones(size, "u1"), time.perf_counter()
        np.save(file, array)
        os.fsync(file.fileno())
        writing = time.perf_counter() - began
    for engine in ("local", "ray"):
        keys = {"trainable": "train.py:Heavy", "trials": 1, "passes": 3, "engine": engine}
        small, large = (ours("own.yaml", bytes=n, seed=seed, **keys) for n in (1, size))
        print(
            f"300 MB of state on {engine}: {large.search - small.search:+.1f} s, where writing it "
            f"takes {writing:.1f} s; the driver grows by {large.driver_gb - small.driver_gb:.2f} GB"
        )


def start(seed):
    def bare():
        began = time.time()
        return peer("bare_ray").best - began

    pairs = [(svrg(32, seed).first_result, bare()) for _ in range(REPEATS)]
    first, ray = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"the first result against a bare ray.init: {first:.1f} s / {ray:.1f} s = "
        f"{first / ray:.2f}×, {first - ray:+.1f} s (at most +2 s)"
    )
    for arguments in (["--help"], ["check", "svrg.yaml"]):
        times = [command_seconds("-m", "tuner", *arguments)[0] for _ in range(REPEATS)]
        print(f"tuner {' '.join(arguments)}: {statistics.median(times):.2f} s (about 1 s)")


def main():
    measures = (kernels, start, engines, state, reference, quality, workers, driver)
    measures += (trivial, scale, large)
    by_name = {measure.__name__: measure for measure in measures}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measures", nargs="*", help=f"of {', '.join(by_name)}; default: all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if unknown := set(options.measures) - set(by_name):
        parser.error(f"no such measure: {', '.join(unknown)}")
    # As after an install and a first sweep: bytecode and kernels are compiled.
    for package in ("tuner", "trainables"):
        compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
    svrg(32, options.seed)
    for name in options.measures or by_name:
        by_name[name](options.seed)


if __name__ == "__main__":
    main()
