"""Which transitions are used. Every draw is a function of the seed and its own number."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainables.policy_evaluation.data.dataset import Floats, Transitions

Indices = NDArray[np.int64]

SEGMENT = 1 << 18
"""The most samples in one kernel call, so that no temporary grows with n."""

_STEPS, _BATCHES, _LENGTHS = range(3)


class Samples(NamedTuple):
    """The transitions of one kernel call, in the order of use."""

    indices: Indices
    states: NDArray[np.int32]
    next_states: NDArray[np.int32]
    rewards: Floats
    restarts: NDArray[np.bool_]

    @classmethod
    def of(cls, train: Transitions, indices: Indices) -> "Samples":
        columns = (train.states, train.next_states, train.rewards, train.restarts)
        return cls(indices, *(column[indices] for column in columns))  # type: ignore[arg-type]


def segments(start: int, count: int) -> list[range]:
    """`count` numbers from `start`, at most `SEGMENT` at a time."""
    numbers = range(start, start + count)
    return [numbers[first : first + SEGMENT] for first in range(0, count, SEGMENT)]


def uniform(seed: int, n: int, numbers: range) -> Indices:
    """These samples of the seed's endless sequence, uniform below n with replacement."""
    # Each double takes one output of the generator, so it can jump straight to a sample.
    bits = np.random.PCG64([seed, _STEPS]).advance(numbers.start)
    draws = np.random.Generator(bits).random(len(numbers))
    draws *= n
    return draws.astype(np.int64)


def batch(seed: int, n: int, epoch: int, size: int) -> Iterator[Indices]:
    """An epoch's `size` different transitions, every such set being as likely, in parts."""
    generator = np.random.default_rng([seed, _BATCHES, epoch])
    parts = segments(0, n)
    # Drawing from all n at once would shuffle an array of n numbers.
    counts = generator.multivariate_hypergeometric([len(part) for part in parts], size)
    for part, count in zip(parts, counts, strict=True):
        yield part.start + generator.choice(len(part), count, replace=False, shuffle=False)


def geometric(seed: int, epoch: int, p: float) -> int:
    """An epoch's number of tries up to the first success."""
    return int(np.random.default_rng([seed, _LENGTHS, epoch]).geometric(p))
