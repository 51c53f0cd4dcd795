"""What each worker asks of the cluster, and how many such workers the cluster can hold."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from trainables import Spec
from tuner.config import Sweep
from tuner.config.settings import Resources
from tuner.errors import InputError
from tuner.execution.sizing import Sizer

MOST_WORKERS = 1000

SHARERS: ContextVar[Callable[[bool], tuple[int, int]]] = ContextVar(
    "sharers", default=lambda wants_gpus: (1, 1)
)
"""How many sweeps divide the CPUs now, and how many the GPUs. The service sets it for its jobs."""

Node = Mapping[str, float]


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Node]
    """Those that are alive."""
    node_types: Sequence[tuple[Node, int]] = ()
    """Those that an autoscaler can add, each with its largest count."""

    @classmethod
    def of_ray(cls) -> "Capacity":
        import ray

        # Only an autoscaler reports a configuration, and Ray has no public call to read it.
        config = ray._private.state.state.get_cluster_config()
        groups = config.node_group_configs if config else ()
        return cls(
            [node["Resources"] for node in ray.nodes() if node["Alive"]],  # type: ignore[no-untyped-call]
            [(dict(g.resources), MOST_WORKERS if g.max_count < 0 else g.max_count) for g in groups],
        )

    def now(self, request: Resources) -> int:
        return sum(_fit(node, request) for node in self.nodes)

    def ever(self, request: Resources) -> int:
        scaled = sum(_fit(node, request) * count for node, count in self.node_types)
        return min(MOST_WORKERS, max(self.now(request), scaled))

    def share(self, request: Resources, workers: int | None) -> int:
        """How many workers this sweep may have. With none it could not wait for one."""
        on_cpus, on_gpus = SHARERS.get()(request.gpu > 0)
        shares = [self.ever(Resources(cpu=request.cpu)) // on_cpus, workers or MOST_WORKERS]
        shares += [self.ever(request) // on_gpus] if request.gpu else []
        return max(1, min(shares))


def _fit(node: Node, request: Resources) -> int:
    count = math.floor(node.get("CPU", 0) / request.cpu + 1e-9)
    if not request.gpu:
        return count
    gpus = node.get("GPU", 0)
    # A fraction cannot straddle two GPUs.
    shares = gpus // request.gpu if request.gpu >= 1 else gpus * math.floor(1 / request.gpu + 1e-9)
    return min(count, int(shares))


def place(
    sweep: Sweep,
    specs: Sequence[Spec],
    data: Any,
    budget: int | None,
    workers: int | None,
    capacity: Capacity,
    note: Callable[[str], None],
) -> tuple[Resources, Sizer]:
    """Raises `InputError` if the cluster can never hold one worker."""

    def sizer(request: Resources) -> Sizer:
        device = "cuda" if request.gpu else "cpu"
        sizes = [spec.cohort_size(data, device) for spec in specs if spec.cohort_size]
        return Sizer(sweep, budget, capacity.share(request, workers), min(sizes, default=None))

    request = sweep.settings.resources
    if request is None:
        on_gpu = Resources(gpu=1)
        gains = capacity.now(on_gpu) and all(
            spec.gpu_from and sizer(on_gpu).largest >= spec.gpu_from for spec in specs
        )
        request = on_gpu if gains else Resources()
    wanted = f"{request.cpu:g} CPU" + (f" and {request.gpu:g} GPU" if request.gpu else "")
    if not capacity.ever(request):
        most = {k: max((n.get(k, 0) for n in capacity.nodes), default=0) for k in ("CPU", "GPU")}
        raise InputError(
            f"resources: each worker asks for {wanted}, which no machine of this cluster can give. "
            f"The largest has {most['CPU']:g} CPU and {most['GPU']:g} GPU."
        )
    if not capacity.now(request):
        note(f"Waiting for the autoscaler to add a machine with {wanted}.")
    return request, sizer(request)
