"""Finds the CPUs of this machine that the process may use."""

import contextlib
import os
from pathlib import Path


def usable_cpus() -> int:
    """Count the CPUs that both the affinity mask and a container's quota allow."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count or 1, quota // period)
    return max(1, count or 1)
