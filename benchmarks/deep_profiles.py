"""Where a pass of each deep learner's small preset goes, on one thread.

    python -m benchmarks.deep_profiles [NAME ...] [--passes 2] [--top 0]

After one pass to warm up, `--passes` are timed and one more is profiled. The share is of time in
compiled functions and in the code of torch, NumPy and the environments' libraries. It is a lower
bound: a profiler books `a * b` on arrays to the function that wrote it, and slows Python down.
"""

import argparse
import cProfile
import pstats
import time
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

import trainables

NAMES = ("costly_features", "reinforce", "ppo", "rl_de", "prompt_editing")
LIBRARIES = {"torch", "numpy", "gymnasium", "cocoex", "transformers"}


def in_a_library(file, function):
    if file == "~":  # compiled: Python's own functions, such as len and list.append, do not count
        return any(library in function for library in (*LIBRARIES, "run_backward"))
    return not LIBRARIES.isdisjoint(Path(file).parts)


def measure(spec, passes):
    """The CPU seconds of a pass, the objective after the last, and the profile of one."""
    cohort = spec.build([{}], spec.data.load(None) if spec.data else None, 0, "cpu")
    cohort.start()
    cohort.step()
    began = time.process_time()
    for _ in range(passes):
        cohort.step()
    seconds = (time.process_time() - began) / passes
    profile = cProfile.Profile()
    (metrics,) = profile.runcall(cohort.step)
    cohort.close()
    return seconds, metrics[spec.metrics[0].name], pstats.Stats(profile)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--passes", type=int, default=2)
    parser.add_argument("--top", type=int, default=0, help="list this many costliest functions")
    args = parser.parse_args()
    torch.set_num_threads(1)
    print("| learner | CPU seconds a pass | in libraries | objective |\n" + "| --- " * 4 + "|")
    for name in args.names:
        seconds, objective, stats = measure(trainables.spec(name), args.passes)
        inside = sum(
            own
            for (file, _, function), (_, _, own, _, _) in stats.stats.items()
            if in_a_library(file, function)
        )
        share = inside / stats.total_tt
        print(f"| `{name}` | {seconds:.2f} | {share:.0%} | {objective:.7g} |", flush=True)
        if args.top:
            stats.strip_dirs().sort_stats("tottime").print_stats(args.top)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
