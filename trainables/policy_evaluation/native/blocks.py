"""Saddle-point steps without penalties or a table, four at a time, as small matrix products.

Single steps load and store a member's vectors for every sample, which takes longer than the
arithmetic. But a step only adds a multiple of u to θ and a multiple of φ to ω. So a block's dot
products are all taken with the vectors as they were before it, and then corrected by its rows'
products with each other, which the whole cohort shares.

The drift is added only now and then. Until it is, `slopes` gives its part in each dot product.
Axes of length two stand for θ's side and ω's.
"""

from typing import Any

from trainables.policy_evaluation.data.dataset import Floats
from trainables.policy_evaluation.native.compiler import compiled, inlined
from trainables.policy_evaluation.native.lanes import (
    load,
    load_one,
    row,
    store,
    store_one,
    total,
    zeros,
)
from trainables.policy_evaluation.native.layout import BLOCK, LANES
from trainables.policy_evaluation.sampling import Samples

_MAX_DEFERRED_STEPS = 128
"""Steps between additions of the drift. The steps cancel much of it, so more would cost digits."""

Rows = tuple[Any, Any, Any, Any]
"""A pointer for each sample of a block."""


@compiled
def saddle(
    features: Floats,
    gamma: float,
    samples: Samples,
    vectors: Floats,
    sigmas: Floats,
    slopes: Floats,
    u_rows: Floats,
    grams: Floats,
    numbers: Floats,
) -> None:
    """`sigmas` is 2 × members, and `slopes` (2 × states × members) is `features` times the drifts.

    The rest is scratch, at first zero. `numbers` (1 × 2 × BLOCK × members) holds in turn a block's
    dot products, and the multiples of its rows that are still to be added.
    """
    members, _, width = vectors.shape
    count, by_member = len(samples.states), numbers.T
    old_us = old_phis = rows_of(u_rows, 1)
    drifted = 0
    # A turn finishes one block and begins the next, so there is one turn more than blocks.
    for first in range(0, count + BLOCK, BLOCK):
        done = first if first < count else count
        if done - drifted >= _MAX_DEFERRED_STEPS or done == count:
            _add_drift(vectors, float(done - drifted))
            drifted = done
        us = rows_of(u_rows, (first // BLOCK) & 1)
        phis = features_of(features, samples.states, first)
        subtract(phis, gamma, features_of(features, samples.next_states, first), us, width)
        for side in range(2):
            old, new = (old_phis, phis) if side else (old_us, us)
            gram(new, grams, side, width)
            for member in range(0, members - 1, 2):
                _update_and_dot(vectors, by_member, (member, member + 1), side, old, new)
            if members & 1:
                _update_and_dot(vectors, by_member, (members - 1,), side, old, new)
        for member in range(0, members, LANES):
            _solve(gamma, samples, first, first - drifted, sigmas, slopes, grams, numbers, member)
        old_us, old_phis = us, phis


@inlined
def rows_of(array: Floats, at: int) -> Rows:
    return row(array, at, 0), row(array, at, 1), row(array, at, 2), row(array, at, 3)


@inlined
def features_of(features: Floats, states: Any, first: int) -> Rows:
    """Beyond the last sample, that one is repeated. `_solve` gives it no weight."""
    last = len(states) - 1
    return (
        row(features, states[first if first < last else last]),
        row(features, states[first + 1 if first + 1 < last else last]),
        row(features, states[first + 2 if first + 2 < last else last]),
        row(features, states[first + 3 if first + 3 < last else last]),
    )


@inlined
def _add_drift(vectors: Floats, steps: float) -> None:
    for member in range(len(vectors)):
        for side in range(2):
            vector, drift = row(vectors, member, side), row(vectors, member, 2 + side)
            for i in range(0, vectors.shape[2], LANES):
                store(vector, i, load(vector, i) + steps * load(drift, i))


@inlined
def subtract(phis: Rows, gamma: float, next_phis: Rows, us: Rows, width: int) -> None:
    for i in range(0, width, LANES):
        for k in range(BLOCK):
            store(us[k], i, load(phis[k], i) - gamma * load(next_phis[k], i))


@inlined
def gram(rows: Rows, grams: Floats, side: int, width: int) -> None:
    """grams[side, k, j] = rows[k]ᵀrows[j], for j < k."""
    g10 = g20 = g21 = g30 = g31 = g32 = zeros((0,))
    for i in range(0, width, LANES):
        r0, r1, r2, r3 = load(rows[0], i), load(rows[1], i), load(rows[2], i), load(rows[3], i)
        g10, g20, g21 = g10 + r1 * r0, g20 + r2 * r0, g21 + r2 * r1
        g30, g31, g32 = g30 + r3 * r0, g31 + r3 * r1, g32 + r3 * r2
    store_one(row(grams, side, 1), 0, total(g10))
    store_one(row(grams, side, 2), 0, total(g20))
    store_one(row(grams, side, 2), 1, total(g21))
    store_one(row(grams, side, 3), 0, total(g30))
    store_one(row(grams, side, 3), 1, total(g31))
    store_one(row(grams, side, 3), 2, total(g32))


@inlined
def _update_and_dot(
    vectors: Floats, by_member: Floats, team: tuple[int, ...], side: int, old: Rows, new: Rows
) -> None:
    """Add multiples of the `old` rows, and replace them by the dot products with the `new`."""
    n0, n1 = row(by_member, team, 0, side), row(by_member, team, 1, side)
    n2, n3 = row(by_member, team, 2, side), row(by_member, team, 3, side)
    c0, c1, c2, c3 = load_one(n0, 0), load_one(n1, 0), load_one(n2, 0), load_one(n3, 0)
    d0 = d1 = d2 = d3 = zeros(team)
    vector = row(vectors, team, side)
    for i in range(0, vectors.shape[2], LANES):
        x = load(vector, i) + c0 * load(old[0], i) + c1 * load(old[1], i)
        x = x + c2 * load(old[2], i) + c3 * load(old[3], i)
        store(vector, i, x)
        d0, d1 = d0 + x * load(new[0], i), d1 + x * load(new[1], i)
        d2, d3 = d2 + x * load(new[2], i), d3 + x * load(new[3], i)
    store_one(n0, 0, total(d0))
    store_one(n1, 0, total(d1))
    store_one(n2, 0, total(d2))
    store_one(n3, 0, total(d3))


@inlined
def _solve(
    gamma: float,
    samples: Samples,
    first: int,
    deferred: int,
    sigmas: Floats,
    slopes: Floats,
    grams: Floats,
    numbers: Floats,
    member: int,
) -> None:
    """Turn a block's dot products into σ_θ·a and σ_ω·e. Here each lane is a member."""
    for k in range(BLOCK):
        along_u = along_phi = zeros((0,))
        if first + k < len(samples.states):
            now, after = samples.states[first + k], samples.next_states[first + k]
            slope = load(row(slopes, 0, now), member) - gamma * load(row(slopes, 0, after), member)
            steps = float(deferred + k)
            u_theta = load(row(numbers, 0, 0, k), member) + steps * slope
            a = load(row(numbers, 0, 1, k), member) + steps * load(row(slopes, 1, now), member)
            for j in range(k):
                u_theta = u_theta + grams[0, k, j] * load(row(numbers, 0, 0, j), member)
                a = a + grams[1, k, j] * load(row(numbers, 0, 1, j), member)
            along_u = load(row(sigmas, 0), member) * a
            along_phi = load(row(sigmas, 1), member) * (samples.rewards[first + k] - u_theta - a)
        store(row(numbers, 0, 0, k), member, along_u)
        store(row(numbers, 0, 1, k), member, along_phi)
