"""Finds the CPUs and GPUs of this machine that the process may use."""

import contextlib
import itertools
import os
import subprocess
from pathlib import Path


def usable_cpus() -> int:
    """Count the CPUs that both the affinity mask and a container's quota allow."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count or 1, quota // period)
    return max(1, count or 1)


def usable_gpus(*, asked_for: bool) -> list[str]:
    """Return the cards' names, as CUDA_VISIBLE_DEVICES takes them.

    That variable is often set on machines with no card, so it alone is believed only if the sweep
    has `asked_for` GPUs.
    """
    listed = []
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        listed = subprocess.check_output(query, stderr=subprocess.DEVNULL, timeout=30).split()
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
        return [index.decode() for index in listed]
    # CUDA ignores an entry that names no card, such as -1, and all that follow it.
    names = (name.strip() for name in visible.split(","))
    valid = itertools.takewhile(lambda n: n.isdecimal() or n.startswith(("GPU-", "MIG-")), names)
    return list(valid) if listed or asked_for else []
