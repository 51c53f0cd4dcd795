"""The cost of a trial-step at d = 201 on one core, against 8d flops at that core's DGEMM rate.

    python -m benchmarks.speed kernels

Times are of whole passes, with sampling, snapshots and metrics. A step is an evaluation of one
transition's gradient. A full gradient takes O(d²) a trial, not n steps: SVRG's is timed but not
counted, and PDBG, which does nothing else, is given per pass.
"""

import statistics
import time

import numpy as np

from trainables.policy_evaluation.data.options import DATA
from trainables.policy_evaluation.specs import SPECS

ROUNDS = 5
SIZES = (1, 8, 64)


def step_timer(spec, data, size, device="cpu", clock=time.process_time):
    """A function that runs two more passes and returns their seconds per trial-step."""
    members = [{"sigma_theta": sigma} for sigma in np.geomspace(1e-5, 1e-4, size)]
    cohort = spec.build(members, data, 0, device)
    steps = size * {"svrg": len(data.train), "pdbg": 2}.get(spec.name, 2 * len(data.train))

    def seconds():
        began = clock()
        cohort.step()
        cohort.step()
        return (clock() - began) / steps

    seconds()  # compiles, and fills SAGA's table
    return seconds


def flop_seconds(size=600):
    matrix, product = np.ones((size, size)), np.ones((size, size))
    began = time.process_time()
    np.matmul(matrix, matrix, out=product)
    return (time.process_time() - began) / (2 * size**3)


def main():
    data = DATA.load(None)
    flops = 8 * len(data.moments.b)
    print("| ns a trial-step | " + " | ".join(f"cohort of {size}" for size in SIZES), end="")
    print(f" | 8d flops | cohort of {SIZES[-1]} over 8d flops |\n" + "| --- " * 6 + "|")
    for spec in SPECS:
        timers = [step_timer(spec, data, size) for size in SIZES]
        # In turns, so that a busy neighbour slows the kernel and DGEMM alike.
        rounds = [[*(timer() for timer in timers), flops * flop_seconds()] for _ in range(ROUNDS)]
        *costs, limit = (1e9 * statistics.median(column) for column in zip(*rounds, strict=True))
        cells = " | ".join(f"{cost:,.0f}" for cost in costs)
        if spec.name == "pdbg":
            print(f"| `pdbg`, a pass | {cells} | | |", flush=True)
        else:
            print(
                f"| `{spec.name}` | {cells} | {limit:.0f} | {costs[-1] / limit:.1f}× |", flush=True
            )
