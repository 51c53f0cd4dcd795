"""The kernels on a CPU: which one of native/ runs, and the memory that it works in."""

import math
from functools import cached_property

import numpy as np

from trainables.policy_evaluation.data.dataset import BLOCK_VALUES, Floats
from trainables.policy_evaluation.kernels import Kernels
from trainables.policy_evaluation.native.layout import BLOCK, CHUNK, LANES
from trainables.policy_evaluation.native.loader import run
from trainables.policy_evaluation.sampling import Samples


class CpuKernels(Kernels):
    def __init__(self, features: Floats, gamma: float) -> None:
        self.width = _padded(features.shape[1])
        self._features, self._gamma = np.ascontiguousarray(features, float), float(gamma)
        self._common = (self._features, self._gamma, self.zeros(CHUNK + 1, 2, self.width))

    def zeros(self, *shape: int) -> Floats:
        # Starting on a cache line, so that no eight lanes lie across two.
        size = math.prod(shape)
        spare = np.zeros(size + LANES)
        first = -spare.ctypes.data // 8 % LANES
        return spare[first : first + size].reshape(shape)

    def put(self, array: Floats) -> Floats:
        return array

    def fetch(self, array: Floats) -> Floats:
        return array

    def saddle(
        self,
        samples: Samples,
        vectors: Floats,
        settings: Floats,
        table: Floats,
        moving: bool,
        weight: float,
    ) -> None:
        unpenalised = moving and not settings[:, 2:].any()
        plain = unpenalised and not weight
        in_blocks = unpenalised if table.shape[1] else plain
        if in_blocks and self._suits_blocks(samples, len(vectors)):
            self._in_blocks(samples, vectors, settings, table, float(weight))
            return
        own = (vectors, settings, table, moving, float(weight), plain)
        run("steps.saddle", *self._common, samples, _offsets(vectors), *own)

    def traces(
        self,
        samples: Samples,
        vectors: Floats,
        settings: Floats,
        follow_on: Floats,
        corrected: bool,
        emphatic: bool,
    ) -> None:
        own = (vectors, settings, follow_on, corrected, emphatic)
        run("steps.traces", *self._common, samples, _offsets(vectors), *own)

    def _suits_blocks(self, samples: Samples, members: int) -> bool:
        """Blocks need a copy of the feature table, and its product with each member's drift."""
        states = len(self._features)
        small = states * (self.width + 2 * members) <= BLOCK_VALUES
        return small and states <= len(samples.states)

    @cached_property
    def _aligned_features(self) -> Floats:
        aligned = self.zeros(len(self._features), self.width)
        aligned[:, : self._features.shape[1]] = self._features
        return aligned

    def _in_blocks(
        self, samples: Samples, vectors: Floats, settings: Floats, table: Floats, weight: float
    ) -> None:
        features, members = self._aligned_features, len(vectors)
        sigmas = self.zeros(2, _padded(members))
        sigmas[:, :members] = settings[:, :2].T
        common = (features, self._gamma, samples, vectors, sigmas)
        scratch = (
            self.zeros(2, BLOCK, self.width),
            self.zeros(2, BLOCK, BLOCK),
            self.zeros(1, 2, BLOCK, _padded(members)),
        )
        if table.shape[1]:
            run("saga_blocks.saddle", *common, table, weight, *scratch)
            return
        slopes = self.zeros(2, len(features), _padded(members))
        np.matmul(features, vectors[:, 2:].transpose(1, 2, 0), out=slopes[..., :members])
        run("blocks.saddle", *common, slopes, *scratch)


def _padded(count: int) -> int:
    return -(-count // LANES) * LANES


def _offsets(vectors: Floats) -> tuple[int, ...]:
    """The members that a kernel steps together, as offsets: a pair, or one in a cohort of one."""
    return (0, 1)[: len(vectors)]
