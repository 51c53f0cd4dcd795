"""Random numbers for a batch of populations that belong to several members of a cohort."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Streams:
    """Draws as a NumPy generator does, but each member's block of rows from its own generator.

    A member that is not `drawing` gets numbers that leave its generator as it is.
    """

    def __init__(self, rngs: Sequence[np.random.Generator]) -> None:
        self.drawing: Any = np.ones(len(rngs), bool)
        self._rngs = list(rngs)
        self._spare = np.random.default_rng(0)

    def random(self, size: tuple[int, ...]) -> NDArray[np.float64]:
        return self._filled(np.random.Generator.random, size)

    def standard_exponential(self, size: tuple[int, ...]) -> NDArray[np.float64]:
        return self._filled(np.random.Generator.standard_exponential, size)

    def integers(self, high: int | NDArray[Any], size: tuple[int, ...]) -> NDArray[np.int64]:
        """Whole numbers from 0 to below `high`, which is one number or an array of this size."""
        rngs, block = self._current(), (size[0] // len(self._rngs), *size[1:])
        highs = [high] * len(rngs) if isinstance(high, int) else high.reshape(-1, *block)
        return np.concatenate([r.integers(h, size=block) for r, h in zip(rngs, highs, strict=True)])

    def _filled(self, draw: Callable[..., Any], size: tuple[int, ...]) -> NDArray[np.float64]:
        numbers = np.empty(size)
        for rng, block in zip(self._current(), numbers.reshape(len(self._rngs), -1), strict=True):
            draw(rng, out=block)
        return numbers

    def _current(self) -> list[np.random.Generator]:
        pairs = zip(self._rngs, self.drawing, strict=True)
        return [rng if drawing else self._spare for rng, drawing in pairs]
