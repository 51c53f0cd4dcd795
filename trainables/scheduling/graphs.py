"""Instances as graphs, and what a schedule costs. Nodes are the jobs, then the machines."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from trainables.scheduling.instances import Instances, symmetric_uniform

FEATURES = {"reference": (5, 3), "machine_aware": (2, 3)}
"""How many features each encoder has for a node and for an edge."""


@dataclass(frozen=True)
class Graphs:
    nodes: Tensor
    """The first feature is the processing time, zero for a machine."""
    edges: Tensor
    """The first feature is the setup time, zero unless two jobs can share a machine."""
    adjacent: Tensor
    eligible: Tensor

    def __len__(self) -> int:
        return len(self.nodes)

    def __getitem__(self, part: slice) -> "Graphs":
        return self.map(lambda tensor: tensor[part])

    def map(self, change: Callable[[Tensor], Tensor]) -> "Graphs":
        return Graphs(*map(change, (self.nodes, self.edges, self.adjacent, self.eligible)))

    def repeated(self, count: int) -> "Graphs":
        """All these graphs, `count` times over."""
        return self.map(lambda tensor: tensor.expand(count, *tensor.shape).flatten(0, 1))


def as_graphs(
    instances: Instances, unit: float, encoder: str, rng: np.random.Generator, device: str
) -> Graphs:
    """`rng` draws the irrelevant features that the reference encoder is given."""
    count, (jobs, machines) = len(instances), instances.size

    def tensor(values: np.typing.ArrayLike) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=device)

    def among_jobs(values: Tensor, elsewhere: float = 0.0) -> Tensor:
        return pad(values, (0, machines, 0, machines), value=elsewhere)

    processing = tensor(instances.processing / unit)[..., None]
    setup, eligible = tensor(instances.setup / unit), tensor(instances.eligible)
    others = 1 - torch.eye(jobs + machines, device=device)
    adjacent = among_jobs((eligible @ eligible.mT).clamp(max=1), 1.0) * others
    touches_machine = among_jobs(torch.zeros_like(setup), 1.0)
    if encoder == "reference":
        job_features = [processing, tensor(rng.random((count, jobs, 3)))]
        middle = among_jobs(tensor(symmetric_uniform(count, jobs, rng)))
    else:
        job_features = [processing]
        middle = pad(eligible, (jobs, 0, 0, machines))
        middle = middle + middle.mT
    nodes = pad(torch.cat([*job_features, torch.ones_like(processing)], 2), (0, 0, 0, machines))
    edges = torch.stack([among_jobs(setup), middle, touches_machine], 3) * adjacent[..., None]
    return Graphs(nodes, edges, adjacent, eligible.bool())


def makespan(graphs: Graphs, schedules: Tensor) -> Tensor:
    """The largest load. `schedules` is instances × nodes × (node, open machine's node)."""
    order, machine = schedules.unbind(2)
    each = torch.arange(len(graphs), device=order.device)[:, None]
    # An edge to or from a machine has no setup, so a machine's first job has none.
    setups = graphs.edges[each, order[:, :-1], order[:, 1:], 0]
    times = graphs.nodes[each, order, 0] + pad(setups, (1, 0))
    return torch.zeros_like(times).scatter_add_(1, machine, times).amax(1)
