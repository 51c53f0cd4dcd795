"""The reference workload, whole command, beside stock Ray Tune. Needs an idle machine.

    python benchmarks/reference.py [--seeds 5] [--trials 256] [--lean]

TPE trials of svrg on random_mdp, 50 passes, stopping only for divergence.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import tuner


def timed(command, *, watch_memory=False):
    """Seconds, the peak of all its processes' proportional set sizes in GB, and its output."""
    with tempfile.TemporaryFile("w+") as output:
        began, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=subprocess.DEVNULL)
        while watch_memory and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(one.memory_full_info().pss for one in family))
            time.sleep(0.5)
        if process.wait():
            sys.exit(f"{command} failed")
        seconds = time.perf_counter() - began
        output.seek(0)
        return seconds, peak / 1e9, output.read()


def ours(seed, trials, **options):
    plain = ["--set", "early_terminate=null", "--set", "confirm=null", "--set", f"seed={seed}"]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "tuner", "sweep", "svrg.yaml", "--out", out, *plain]
        seconds, memory, _ = timed([*command, "--trials", trials], **options)
        return seconds, tuner.load(out).best.value, memory


def stock(seed, trials, lean):
    script = Path(__file__).with_name("stock_tune.py")
    seconds, _, output = timed([sys.executable, script, seed, trials, int(lean)])
    return seconds, float(output.split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=256)
    parser.add_argument("--lean", action="store_true", help="turn stock Tune's loggers off")
    options = parser.parse_args()
    # Watching memory costs time, so it has a run of its own, which also fills the kernel cache.
    print(
        f"tuner's peak memory: {ours(0, options.trials, watch_memory=True)[2]:.2f} GB", flush=True
    )
    print("| seed | tuner, s | best mspbe | stock Tune, s | best mspbe |")
    rows = []
    for seed in range(options.seeds):
        rows.append((*ours(seed, options.trials)[:2], *stock(seed, options.trials, options.lean)))
        print("| {} | {:.1f} | {:.2e} | {:.1f} | {:.2e} |".format(seed, *rows[-1]), flush=True)
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print("| geometric mean | {:.1f} | {:.2e} | {:.1f} | {:.2e} |".format(*means))
    print(f"{means[2] / means[0]:.2f}× faster; best mspbe {means[1] / means[3]:.2f}× stock's")


if __name__ == "__main__":
    main()
