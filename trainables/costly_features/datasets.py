"""Rows to classify, in three splits, with the cost of each feature."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.errors import DataError

MAX_FEATURES = 10_000
MAX_CLASSES = 1_000

Floats = NDArray[np.floating[Any]]
Labels = NDArray[np.int64]


@dataclass(frozen=True)
class Split:
    features: Floats
    """Standardised; NaN where a value is missing."""
    labels: Labels
    hpc: Labels | None = None
    """The high-performance classifier's answers, if the data came with them."""


@dataclass(frozen=True)
class Dataset:
    train: Split
    validation: Split
    test: Split
    costs: Floats
    feature_names: list[str]
    class_names: list[str]
    mean: Floats
    std: Floats


def standardised(features: Floats, mean: Floats, std: Floats) -> Floats:
    return ((features - mean) / std).astype(np.float32)


def check_size(path: Path, features: int, classes: int) -> None:
    if not 1 <= features <= MAX_FEATURES:
        raise DataError(f"{path}: there must be 1 to {MAX_FEATURES:,} features, not {features:,}.")
    if not 2 <= classes <= MAX_CLASSES:
        raise DataError(f"{path}: the label must have 2 to {MAX_CLASSES:,} classes, not {classes}.")
