"""The 14 mutations and 3 crossovers of RLDE-AFL, for many populations at once.

Arrays are indexed [population, individual] or [population, individual, coordinate].
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from trainables.differential_evolution.streams import Streams

Array = NDArray[Any]


class Donors(NamedTuple):
    """The points that each individual's mutant may be made of."""

    x: Array
    """The individual itself."""
    best: Array
    r1: Array
    """r1 to r5 are distinct other individuals."""
    r2: Array
    r3: Array
    r4: Array
    r5: Array
    a2: Array
    """a2 and a3 come from the population or the archive, and differ from x, r1 and each other."""
    a3: Array
    q: Array
    """One of the best max(2, ⌊pN⌋)."""
    n: Array
    """The best of x and its ⌊N/10⌋ nearest neighbours."""
    c1: Array
    """c1 to c3 are distinct others, drawn with weights 1 − d_ij / Σ_k d_ik."""
    c2: Array
    c3: Array


MUTATIONS: dict[str, Callable[[Donors, Array, Array], Array]] = {
    "best_1": lambda d, f, f2: d.best + f * (d.r1 - d.r2),
    "best_2": lambda d, f, f2: d.best + f * (d.r1 - d.r2 + d.r3 - d.r4),
    "rand_1": lambda d, f, f2: d.r1 + f * (d.r2 - d.r3),
    "rand_2": lambda d, f, f2: d.r1 + f * (d.r2 - d.r3 + d.r4 - d.r5),
    "current_to_best": lambda d, f, f2: d.x + f * (d.best - d.x + d.r1 - d.r2),
    "rand_to_best": lambda d, f, f2: d.r1 + f * (d.best - d.r2 + d.r3 - d.r4),
    "current_to_rand": lambda d, f, f2: d.x + f * (d.r1 - d.x + d.r2 - d.r3),
    "current_to_pbest": lambda d, f, f2: d.x + f * (d.q - d.x + d.r1 - d.r2),
    "proximity_rand": lambda d, f, f2: d.c1 + f * (d.c2 - d.c3),
    "neighbour_best": lambda d, f, f2: d.n + f * (d.r1 - d.r2),
    "current_to_pbest_archive": lambda d, f, f2: d.x + f * (d.q - d.x + d.r1 - d.a2),
    "hierarchical_archive": lambda d, f, f2: d.x + f * (d.q - d.x) + f2 * (2 * d.r1 - d.a2 - d.a3),
    "current_to_rand_archive": lambda d, f, f2: d.x + f * (d.r1 - d.a2),
    "weighted_rand_to_pbest": lambda d, f, f2: f * d.r1 + f * f2 * (d.q - d.r2),
}
CROSSOVERS = ("binomial", "exponential", "p_binomial")


def draw_donors(
    points: Array, costs: Array, archive: Array, archived: Array, p: Array, rng: Streams
) -> Donors:
    """`archived` says how many of each archive's first rows are in use."""
    count, size, _ = points.shape
    itself = np.eye(size, dtype=bool)
    # Taking the least random keys draws without replacement, and an infinite key is never drawn.
    others = _least(np.where(itself, np.inf, rng.random((count, size, size))), 5)

    keys = rng.random((count, size, 2 * size))
    keys[:, np.arange(size), np.arange(size)] = np.inf
    np.put_along_axis(keys, others[..., :1], np.inf, -1)
    unused = np.arange(2 * size) >= size + archived[:, None, None]
    pooled = _least(np.where(unused, np.inf, keys), 2)

    distances = np.array([cdist(own, own) for own in points])
    weights = 1 - distances / distances.sum(-1, keepdims=True).clip(min=1e-300)
    waits = rng.standard_exponential(weights.shape) / weights.clip(min=1e-12)
    close = _least(np.where(itself, np.inf, waits), 3)

    around = _least(np.where(itself, -1, distances), 1 + size // 10)
    local_best = np.take_along_axis(around, _pick(costs, around).argmin(-1)[..., None], -1)[..., 0]

    def each(source: Array, chosen: Array) -> list[Array]:
        return [_pick(source, column) for column in np.moveaxis(chosen, 2, 0)]

    drawn = [
        points,
        _pick(points, costs.argmin(-1)[:, None]),
        *each(points, others),
        *each(np.hstack([points, archive]), pooled),
        among_the_best(points, costs, p, rng),
        _pick(points, local_best),
        *each(points, close),
    ]
    return Donors(*drawn)


def among_the_best(points: Array, costs: Array, p: Array, rng: Streams) -> Array:
    """For each individual, a random one of the best max(2, ⌊pN⌋)."""
    ranks = rng.integers(np.maximum(2, (p * points.shape[1]).astype(int)), size=p.shape)
    return _pick(points, _pick(costs.argsort(-1), ranks))


def mutate(chosen: Array, donors: Donors, f: Array, f2: Array) -> Array:
    """Each individual's mutant, under the mutation at position `chosen` of `MUTATIONS`."""
    # NumPy is slow to broadcast along an axis as short as the coordinates.
    f, f2 = (factor[..., None].repeat(donors.x.shape[-1], -1) for factor in (f, f2))
    mutants = np.array([formula(donors, f, f2) for formula in MUTATIONS.values()])
    return np.asarray(mutants[(chosen, *np.indices(chosen.shape, sparse=True))])


def repair(mutants: Array, parents: Array) -> Array:
    """A coordinate outside [0, 1] goes halfway from the parent to the bound that it crossed."""
    bounded = mutants.clip(0, 1)
    return np.where(mutants == bounded, mutants, (parents + bounded) / 2)


def cross(
    chosen: Array, parents: Array, elite: Array, mutants: Array, cr: Array, rng: Streams
) -> Array:
    """Each individual's trial point, under the crossover at position `chosen` of `CROSSOVERS`.

    Both kinds take the mutant's coordinate at a random start. Binomial takes each other with
    probability CR; exponential goes on cyclically until a draw fails. p-binomial is binomial with
    `elite` in place of the parent.
    """
    dimension = parents.shape[-1]
    chosen = chosen[..., None]
    from_start = (np.arange(dimension) - rng.integers(dimension, size=chosen.shape)) % dimension
    successes = rng.random(parents.shape) < cr[..., None]
    run = successes.cumprod(-1).sum(-1, keepdims=True)
    exponential = chosen == CROSSOVERS.index("exponential")
    taken = np.where(exponential, from_start <= run, successes | (from_start == 0))
    base = np.where(chosen == CROSSOVERS.index("p_binomial"), elite, parents)
    return np.where(taken, mutants, base)


def _pick(source: Array, chosen: Array) -> Array:
    """source[population, chosen[population, ...]]"""
    populations = np.arange(len(source)).reshape(-1, *[1] * (chosen.ndim - 1))
    rows = source.reshape(-1, *source.shape[2:])
    return np.asarray(rows.take(populations * source.shape[1] + chosen, 0))


def _least(keys: Array, count: int) -> Array:
    """`keys.argsort(-1)[..., :count]`, but faster for a few. It overwrites `keys`."""
    rows, found = keys.reshape(-1, keys.shape[-1]), []
    for _ in range(count):
        found.append(rows.argmin(1))
        rows[np.arange(len(rows)), found[-1]] = np.inf
    return np.stack(found, 1).reshape(*keys.shape[:-1], count)
