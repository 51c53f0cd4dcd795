"""The settings, metrics and data of `reinforce`."""

from typing import Any

from trainables.presets import deep_spec
from trainables.specs import DataSpec, Metric, Parameter, Preset

MAX_JOBS = 200
MAX_MACHINES = 50

_PARAMETERS = (
    Parameter("lr", float, 1e-3, "Adam's learning rate", above=0),
    Parameter(
        "encoder",
        str,
        "machine_aware",
        "machine_aware sees which machine may run which job; reference does not",
        choices=("machine_aware", "reference"),
    ),
    Parameter("width", int, 32, "the size of node and edge embeddings", low=1, high=2048),
    Parameter("layers", int, 2, "gated graph convolutions", low=0, high=64),
    Parameter("heads", int, 4, "attention heads, each of size ⌈width / heads⌉", low=1, high=64),
    Parameter("batch_size", int, 64, "instances in an update", low=1, high=65_536),
    Parameter("instances_per_pass", int, 3200, "training instances in a pass", low=1),
    Parameter("fresh_instances", bool, True, "draw new instances for every pass"),
    Parameter("max_norm", float, 1.0, "the gradient's largest norm; 0 for no limit", low=0),
    Parameter("tol", float, 1e-3, "the gain on validation that replaces the baseline", low=0),
    Parameter(
        "baseline_start",
        str,
        "copy",
        "the first baseline network is a copy of the policy, or has weights of its own",
        choices=("copy", "independent"),
    ),
)

_PAPER = {
    "lr": 1e-4,
    "encoder": "reference",
    "width": 128,
    "layers": 4,
    "heads": 8,
    "instances_per_pass": 10_048,
    "fresh_instances": False,
    "max_norm": 0.0,
    "baseline_start": "independent",
}

_DATA = DataSpec(
    "trainables.scheduling.instances:prepare",
    generators={
        "parallel_machines": (
            Parameter("jobs", int, 5, "jobs in an instance", low=1, high=MAX_JOBS),
            Parameter("machines", int, 2, "machines in an instance", low=1, high=MAX_MACHINES),
            Parameter("validation", int, 1024, "validation instances", low=1, high=16_384),
            Parameter("test", int, 1024, "test instances", low=1, high=16_384),
            Parameter("seed", int, 0, "fixes the validation and test instances"),
        )
    },
    file=(
        Parameter("seed", int, 0, "fixes the split into 60% training, 20% validation and 20% test"),
    ),
)


def _cohort_size(data: Any, device: str) -> int:
    """The work and the memory grow with the square of the nodes, so large graphs go alone."""
    edges: int = sum(data.test.size) ** 2
    return max(1, min(64, (400 if device == "cpu" else 6400) // edges))


SPECS = (
    deep_spec(
        name="reinforce",
        summary="a graph network that learns to schedule jobs on parallel machines",
        learner="trainables.scheduling.learner:Reinforce",
        parameters=_PARAMETERS,
        metrics=(
            Metric("makespan", "minimize", "the policy's greedy makespan on validation"),
            Metric("return", "maximize", "its negative"),
            Metric("baseline_makespan", "minimize", "the baseline network's, before replacement"),
            Metric("train_makespan", "minimize", "the policy's sampled makespan in training"),
            Metric("train_baseline_makespan", "minimize", "the baseline network's in training"),
        ),
        shared=(
            *("encoder", "width", "layers", "heads", "baseline_start"),
            *("batch_size", "instances_per_pass", "fresh_instances"),
        ),
        cohort_size=_cohort_size,
        passes=25,
        data=_DATA,
        inherited=("encoder", "width", "layers", "heads", "baseline_start"),
        paper=Preset(_PAPER, passes=500, stacks=False),
    ),
)
