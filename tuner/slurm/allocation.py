"""Reads from SLURM's environment variables what this process has been given."""

import os
import re


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID")


def node_name() -> str | None:
    """Return SLURM's name for this machine, or None outside the job, as in `salloc`'s shell."""
    return os.environ.get("SLURMD_NODENAME")


def has_whole_job() -> bool:
    """Say whether this is a batch script or an interactive shell, and not one task of `srun`."""
    return bool(job_id()) and ("SLURM_STEP_ID" not in os.environ or "SLURM_PTY_PORT" in os.environ)


def has_other_nodes() -> bool:
    """Say whether a sweep may spread from this machine to others of its job."""
    return has_whole_job() and len(cpus_per_node()) > bool(node_name())


def restart_count() -> int:
    return _number("SLURM_RESTART_COUNT") or 0


def cpus() -> int | None:
    """Return how many of this machine's CPUs are ours, if SLURM says."""
    per_task, on_node = _number("SLURM_CPUS_PER_TASK"), _number("SLURM_CPUS_ON_NODE")
    if has_whole_job():
        return on_node or per_task
    return per_task or (on_node and max(1, on_node // _tasks_here()))


def memory() -> int | None:
    """Return how many bytes of this machine's memory are ours, if SLURM says."""
    if per_cpu := _number("SLURM_MEM_PER_CPU"):
        return per_cpu * (cpus() or 1) << 20
    per_node = _number("SLURM_MEM_PER_NODE")  # Zero asks for all of it.
    return (per_node << 20) // (1 if has_whole_job() else _tasks_here()) if per_node else None


def cpus_per_node() -> list[int]:
    """Return the job's CPUs on each of its nodes, in the order of its node list."""
    groups = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
    return [int(count) for count, repeats in groups for _ in range(int(repeats or 1))]


def _tasks_here() -> int:
    return len(os.environ.get("SLURM_GTIDS", "0").split(","))


def _number(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() and int(text) else None
