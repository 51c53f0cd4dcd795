"""SAGA's steps without penalties, four at a time, by the method of blocks.py.

Here every step also adds `weight` times its change of a vector to that vector's drift. So the drift
is updated in the same loop as the vector, and sample j of a block has moved the vector by
1 + weight·(k − 1 − j) times its own step when sample k comes.
"""

from trainables.policy_evaluation.data.dataset import Floats
from trainables.policy_evaluation.native.blocks import Rows, features_of, gram, rows_of, subtract
from trainables.policy_evaluation.native.compiler import compiled, inlined
from trainables.policy_evaluation.native.lanes import (
    load,
    load_one,
    prefetch,
    row,
    store,
    store_one,
    total,
    zeros,
)
from trainables.policy_evaluation.native.layout import BLOCK, LANES
from trainables.policy_evaluation.sampling import Samples


@compiled
def saddle(
    features: Floats,
    gamma: float,
    samples: Samples,
    vectors: Floats,
    sigmas: Floats,
    table: Floats,
    weight: float,
    u_rows: Floats,
    grams: Floats,
    numbers: Floats,
) -> None:
    """The arguments are those of `blocks.saddle` and of `Kernels.saddle`."""
    members, _, width = vectors.shape
    count, by_member = len(samples.states), numbers.T
    old_us = old_phis = rows_of(u_rows, 1)
    steps = 0.0  # how many samples the previous block had
    for first in range(0, count + BLOCK, BLOCK):
        size = count - first if count - first < BLOCK else BLOCK
        us = rows_of(u_rows, (first // BLOCK) & 1)
        phis = features_of(features, samples.states, first)
        subtract(phis, gamma, features_of(features, samples.next_states, first), us, width)
        for side in range(2):
            old, new = (old_phis, phis) if side else (old_us, us)
            gram(new, grams, side, width)
            for member in range(0, members - 1, 2):
                team = (member, member + 1)
                # The table is far larger than the cache. Its loads are spread over the arithmetic.
                for k in range(side, size, 2):
                    prefetch(row(table, team, samples.indices[first + k]), 0)
                _update_and_dot(vectors, by_member, team, side, old, new, steps, weight)
            if members & 1:
                _update_and_dot(vectors, by_member, (members - 1,), side, old, new, steps, weight)
        for k in range(BLOCK):
            if k < size:
                _solve(samples, first, k, sigmas, table, weight, grams, numbers)
            else:
                for member in range(0, members, LANES):
                    store(row(numbers, 0, 0, k), member, zeros((0,)))
                    store(row(numbers, 0, 1, k), member, zeros((0,)))
        old_us, old_phis, steps = us, phis, float(size)


@inlined
def _update_and_dot(
    vectors: Floats,
    by_member: Floats,
    team: tuple[int, ...],
    side: int,
    old: Rows,
    new: Rows,
    steps: float,
    weight: float,
) -> None:
    """Take the `steps` steps along the `old` rows. Then dot new row k with vector + k·drift."""
    n0, n1 = row(by_member, team, 0, side), row(by_member, team, 1, side)
    n2, n3 = row(by_member, team, 2, side), row(by_member, team, 3, side)
    c0, c1, c2, c3 = load_one(n0, 0), load_one(n1, 0), load_one(n2, 0), load_one(n3, 0)
    d0 = d1 = d2 = d3 = zeros(team)
    vector, drifts = row(vectors, team, side), row(vectors, team, 2 + side)
    # In a short block, the running sums that belong to no step equal the last, and are taken back.
    share_of_last = 1.0 - weight * (BLOCK - steps)
    for i in range(0, vectors.shape[2], LANES):
        sum0 = c0 * load(old[0], i)
        sum1 = sum0 + c1 * load(old[1], i)
        sum2 = sum1 + c2 * load(old[2], i)
        sum3 = sum2 + c3 * load(old[3], i)
        drift = load(drifts, i)
        x = load(vector, i) + steps * drift + weight * (sum0 + sum1 + sum2) + share_of_last * sum3
        drift = drift + weight * sum3
        store(vector, i, x)
        store(drifts, i, drift)
        x1 = x + drift
        x2 = x1 + drift
        d0, d1 = d0 + x * load(new[0], i), d1 + x1 * load(new[1], i)
        d2, d3 = d2 + x2 * load(new[2], i), d3 + (x2 + drift) * load(new[3], i)
    store_one(n0, 0, total(d0))
    store_one(n1, 0, total(d1))
    store_one(n2, 0, total(d2))
    store_one(n3, 0, total(d3))


@inlined
def _solve(
    samples: Samples,
    first: int,
    k: int,
    sigmas: Floats,
    table: Floats,
    weight: float,
    grams: Floats,
    numbers: Floats,
) -> None:
    """Turn sample k's dot products into σ_θ·(a − stored a) and σ_ω·(e − stored e)."""
    along_u, along_phi = row(numbers, 0, 0, k), row(numbers, 0, 1, k)
    for member in range(0, len(table), LANES):
        u_theta, a = load(along_u, member), load(along_phi, member)
        for j in range(k):
            growth = 1.0 + weight * (k - 1 - j)
            u_theta = u_theta + growth * grams[0, k, j] * load(row(numbers, 0, 0, j), member)
            a = a + growth * grams[1, k, j] * load(row(numbers, 0, 1, j), member)
        store(along_u, member, a)
        store(along_phi, member, samples.rewards[first + k] - u_theta - a)
    index, sigma_theta, sigma_omega = samples.indices[first + k], row(sigmas, 0), row(sigmas, 1)
    for member in range(len(table)):
        stored, new_a, new_e = row(table, member, index), along_u[member], along_phi[member]
        along_u[member] = sigma_theta[member] * (new_a - stored[0])
        along_phi[member] = sigma_omega[member] * (new_e - stored[1])
        stored[0], stored[1] = new_a, new_e
