"""What each worker asks of the cluster, and how many such workers the cluster can hold."""

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass

from tuner.config import Sweep
from tuner.config.settings import Resources
from tuner.driver.sizing import CellSizers
from tuner.engines.base import NodeResources
from tuner.errors import InputError
from tuner.worker.messages import Datasets

MAX_WORKERS = 1000

SHARING_SWEEPS: ContextVar[Callable[[bool], tuple[int, int]]] = ContextVar(
    "sharing_sweeps", default=lambda wants_gpus: (1, 1)
)
"""Counts the sweeps that divide the CPUs now, and those that divide the GPUs. A server sets it."""


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[NodeResources]

    def room_for(self, request: Resources) -> int:
        """Return how many workers that each ask for `request` fit on the machines."""
        return sum(_fit(node, request) for node in self.nodes)

    def share(self, request: Resources, workers: int | None) -> int:
        """Return how many workers this sweep may have. It can always wait for one."""
        on_cpus, on_gpus = SHARING_SWEEPS.get()(request.gpu > 0)
        shares = [self.room_for(Resources(cpu=request.cpu)) // on_cpus, workers or MAX_WORKERS]
        shares += [self.room_for(request) // on_gpus] if request.gpu else []
        return max(1, min(*shares, MAX_WORKERS))


def _fit(node: NodeResources, request: Resources) -> int:
    count = math.floor(node.get("CPU", 0) / request.cpu + 1e-9)
    if not request.gpu:
        return count
    gpus = node.get("GPU", 0)
    # A fraction cannot straddle two GPUs.
    shares = gpus // request.gpu if request.gpu >= 1 else gpus * math.floor(1 / request.gpu + 1e-9)
    return min(count, int(shares))


def place(
    sweep: Sweep, data: Datasets, budget: int | None, workers: int | None, capacity: Capacity
) -> tuple[Resources, CellSizers]:
    """Choose what each worker asks for. Raises `InputError` if no machine can give that."""

    def kernel(cell: Sweep, device: str) -> int | None:
        size = cell.specs[0].cohort_size
        return min(size(data[cell.learner, t.name], device) for t in cell.tasks) if size else None

    def sizer(request: Resources) -> CellSizers:
        kernels = [kernel(cell, "cuda" if request.gpu else "cpu") for cell in sweep.cells]
        return CellSizers(sweep, budget, capacity.share(request, workers), kernels)

    request = sweep.settings.resources
    if request is None:
        on_gpu = Resources(gpu=1)
        gains = capacity.room_for(on_gpu) and all(
            spec.gpu_from and sizer(on_gpu).largest >= spec.gpu_from for spec in sweep.specs
        )
        request = on_gpu if gains else Resources()
    wanted = f"{request.cpu:g} CPU" + (f" and {request.gpu:g} GPU" if request.gpu else "")
    if not capacity.room_for(request):
        most = {k: max((n.get(k, 0) for n in capacity.nodes), default=0) for k in ("CPU", "GPU")}
        raise InputError(
            f"resources: each worker asks for {wanted}, which no machine of this cluster can give. "
            f"The largest has {most['CPU']:g} CPU and {most['GPU']:g} GPU."
        )
    return request, sizer(request)
