"""Each deep learner's trials in one cohort, against the same trials one at a time, on one thread.

    python -m benchmarks.cohorts [NAME ...] [--passes 2] [--members N] [--set KEY=VALUE ...]
    python -m benchmarks.cohorts ppo --device cuda

The trials are drawn from the learner's shipped sweep, with the parameters that a cohort shares left
at their defaults. The two sides take their passes in turns, so that a busy neighbour slows both.
Times are CPU seconds, or on a GPU those of the clock.
"""

import argparse
import random
import sys
import time

import torch
from threadpoolctl import threadpool_limits

import trainables
from benchmarks.deep_profiles import NAMES
from tuner import config
from tuner.config.overrides import parse_assignments

MAX_ALONE = 16
"""Of a larger cohort, only this many trials are also timed alone."""


def draw_members(spec, count, constants):
    space, rng = config.load(f"{spec.name}.yaml").space, random.Random(0)
    shared = {parameter.name for parameter in spec.parameters if parameter.shared}
    drawn = (space.draw(rng) for _ in range(count))
    return [{k: v for k, v in own.items() if k not in shared} | constants for own in drawn]


def seconds_a_trial(cohorts, clock):
    """Time one pass. It ends by fetching its metrics, which waits for a GPU."""
    began = clock()
    rows = [row for cohort in cohorts for row in cohort.step()]
    return (clock() - began) / len(rows)


def measure(spec, data, members, passes, device):
    """Seconds a trial in each pass, alone and stacked."""
    # A small run loads the libraries. prompt_editing's fills the language model's cache on disk,
    # which would otherwise favour the side that came second, and so it must be the whole run.
    fills_a_cache = spec.name == "prompt_editing"
    warm_up = spec.build(members if fills_a_cache else members[:1], data, 0, device)
    warm_up.start()
    for _ in range(passes if fills_a_cache else device != "cpu"):
        warm_up.step()
    alone = [spec.build([member], data, 0, device) for member in members[:MAX_ALONE]]
    sides = alone, [spec.build(members, data, 0, device)]
    clock = time.process_time if device == "cpu" else time.perf_counter
    return [[seconds_a_trial(side, clock) for side in sides] for _ in range(passes)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--passes", type=int, default=2)
    parser.add_argument("--members", type=int, help="default: the learner's largest cohort")
    parser.add_argument("--set", action="append", default=[], help="a parameter of every trial")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    if args.device != "cpu" and not torch.cuda.is_available():
        sys.exit("This needs a CUDA device.")
    torch.set_num_threads(1)
    print("| learner | trials | pass | seconds a trial, alone | stacked | ratio |")
    print("| --- " * 6 + "|")
    for spec in map(trainables.spec, args.names):
        data = spec.data.load(None)
        count = args.members or spec.cohort_size(data, args.device)
        members = draw_members(spec, count, parse_assignments(args.set))
        times = measure(spec, data, members, args.passes, args.device)
        for number, (alone, stacked) in enumerate(times, 1):
            cells = f"{count} | {number} | {alone:.3f} | {stacked:.3f} | {alone / stacked:.1f}×"
            print(f"| `{spec.name}` | {cells} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
