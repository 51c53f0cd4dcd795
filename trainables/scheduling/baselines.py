"""Dispatching rules to compare a policy with."""

import numpy as np
from numpy.typing import NDArray

from trainables.learner import Metrics
from trainables.scheduling.instances import Dataset, Floats, Instances
from trainables.scheduling.optimum import MAX_EXACT_JOBS, optimum


def baselines(data: Dataset, tested: Metrics) -> dict[str, Metrics]:
    """Test scores to set beside a policy's. They do not depend on its own, `tested`."""
    rules = {
        "random": random_schedule(data.test, np.random.default_rng(0)),
        "longest job first": longest_first(data.test),
        "fewest machines first": fewest_machines_first(data.test),
    }
    if data.test.size[0] > MAX_EXACT_JOBS:
        return {name: {"makespan": float(found.mean())} for name, found in rules.items()}
    rules["optimum"] = best = optimum(data.test)
    return {
        name: {"makespan": float(found.mean()), "gap": float(found.mean() / best.mean() - 1)}
        for name, found in rules.items()
    }


def longest_first(instances: Instances) -> Floats:
    return _dispatch(instances, np.argsort(-instances.processing, kind="stable"))


def fewest_machines_first(instances: Instances) -> Floats:
    """Ties go to the longest job."""
    return _dispatch(instances, np.lexsort((-instances.processing, instances.eligible.sum(2))))


def random_schedule(instances: Instances, rng: np.random.Generator) -> Floats:
    """Jobs in random order, each on a random eligible machine."""
    draws = np.where(instances.eligible, rng.random(instances.eligible.shape), -1)
    assigned = Instances(instances.processing, instances.setup, draws == draws.max(2)[..., None])
    return _dispatch(assigned, rng.random(instances.processing.shape).argsort())


def _dispatch(instances: Instances, order: NDArray[np.intp]) -> Floats:
    """The makespans when each job in turn joins the eligible machine that ends it soonest."""
    each = np.arange(len(instances))
    loads = np.zeros((len(instances), instances.size[1]))
    last = np.full(loads.shape, -1)
    for job in order.T:
        setups = np.where(last >= 0, instances.setup[each[:, None], last, job[:, None]], 0)
        ends = loads + setups + instances.processing[each, job, None]
        machine = np.where(instances.eligible[each, job], ends, np.inf).argmin(1)
        loads[each, machine], last[each, machine] = ends[each, machine], job
    return np.asarray(loads.max(1))
