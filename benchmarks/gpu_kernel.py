"""Trial-steps a second on a GPU, against one CPU core. Needs neither Ray nor Optuna.

    python -m benchmarks.gpu_kernel

Times are of whole passes, with transfers and metrics. The goal on an H100 is 200×.
"""

import statistics
import sys
import time

import torch
from threadpoolctl import threadpool_limits

from benchmarks.cpu_kernels import ROUNDS, step_timer
from trainables.policy_evaluation.data.options import DATA
from trainables.policy_evaluation.specs import SPECS


def rate(spec, data, size, device):
    # A pass ends by fetching θ, which waits for the GPU.
    timer = step_timer(spec, data, size, device, time.perf_counter)
    return 1 / statistics.median(timer() for _ in range(ROUNDS))


def compare(spec, data):
    with threadpool_limits(1):
        core = rate(spec, data, spec.cohort_size(data, "cpu"), "cpu")
    print(f"{spec.name}: one core does {core:.3g} trial-steps a second")
    for size in (spec.gpu_from, spec.cohort_size(data, "cuda")):
        found = rate(spec, data, size, "cuda")
        print(f"  cohort of {size:,} on the GPU: {found:.3g}, {found / core:.0f}×", flush=True)


def main():
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a CUDA device.")
    print(torch.cuda.get_device_name())
    data = DATA.load(None)
    for spec in SPECS:
        if spec.gpu_from:
            compare(spec, data)


if __name__ == "__main__":
    main()
