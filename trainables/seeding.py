"""Seeds the deep learners' weights and random numbers, without global state."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch


def _stream_seed(seed: int, stream: str) -> int:
    return int(np.random.SeedSequence([seed % 2**64, *stream.encode()]).generate_state(1)[0])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Build networks in here, on the CPU: their weights then depend on `seed` alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_stream_seed(seed, "weights"))
        yield


def generator(seed: int, stream: str) -> torch.Generator:
    """Random numbers for one purpose, independent of the other streams of the same seed.

    They are drawn on the CPU, so that a run is given the same ones on every device.
    """
    return torch.Generator().manual_seed(_stream_seed(seed, stream))


def numpy_generator(seed: int, stream: str) -> np.random.Generator:
    """As `generator`, for NumPy."""
    return np.random.default_rng(_stream_seed(seed, stream))
