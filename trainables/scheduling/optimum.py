"""The exact least makespan, by dynamic programming over sets of jobs: O(n²2ⁿ + m3ⁿ)."""

import numpy as np

from trainables.scheduling.instances import Floats, Instances

MAX_EXACT_JOBS = 12
_SOLVED_AT_ONCE = 128


def optimum(instances: Instances) -> Floats:
    """The least makespan of each instance. It is practical up to `MAX_EXACT_JOBS` jobs."""
    starts = range(0, len(instances), _SOLVED_AT_ONCE)
    return np.concatenate([_solve(instances[at : at + _SOLVED_AT_ONCE]) for at in starts])


def _solve(instances: Instances) -> Floats:
    jobs, machines = instances.size
    sets = np.arange(2**jobs)
    forbidden = np.einsum("bjk,j->kb", ~instances.eligible, 2 ** np.arange(jobs))
    # loads[T, k]: the least time in which machine k runs the set T, infinite if it may not.
    loads = np.where(sets[:, None, None] & forbidden, np.inf, _least_loads(instances)[:, None])
    subsets = [sets[sets & whole == sets] for whole in sets]
    # fₖ(S) = min over T ⊆ S of max(fₖ₋₁(S∖T), loads[T, k])
    best = loads[:, 0]
    for machine in range(1, machines):
        best = np.stack(
            [
                np.maximum(best[whole ^ parts], loads[parts, machine]).min(0)
                for whole, parts in enumerate(subsets)
            ]
        )
    return np.asarray(best[-1])


def _least_loads(instances: Instances) -> Floats:
    """c(S) = minⱼ P(S, j), where P(S, j) = pⱼ + minᵢ [P(S∖{j}, i) + sᵢⱼ] runs S and ends on j."""
    jobs, _ = instances.size
    processing, setup = instances.processing.T, instances.setup.transpose(1, 2, 0)
    ending = np.full((2**jobs, jobs, len(instances)), np.inf)
    for whole in range(1, 2**jobs):
        for job in range(jobs):
            if whole >> job & 1:
                rest = whole ^ (1 << job)
                before = (ending[rest] + setup[:, job]).min(0) if rest else 0
                ending[whole, job] = before + processing[job]
    ending[0] = 0
    return np.asarray(ending.min(1))
