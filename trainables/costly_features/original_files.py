"""The pickled frames of the authors' code: NAME-train, -val, -test, -meta and, optionally, -hpc."""

from pathlib import Path
from typing import Any

import numpy as np

from trainables.costly_features.datasets import (
    Dataset,
    Floats,
    Labels,
    Split,
    check_size,
    standardised,
)
from trainables.errors import DataError
from trainables.pickled_frames import Frame, read_frame

_HPC_COLUMNS = {"train": "train", "val": "validation", "test": "test"}


def read_original(train: Path) -> Dataset:
    """The dataset whose training frame is `train`. The others lie beside it."""
    paths = {
        part: train.with_name(f"-{part}".join(train.name.rsplit("-train", 1)))
        for part in (*_HPC_COLUMNS, "meta", "hpc")
    }
    frames = {part: read_frame(paths[part]) for part in (*_HPC_COLUMNS, "meta")}
    mean, std, costs = (_column(paths["meta"], frames["meta"], n) for n in ("avg", "std", "cost"))
    if not np.isfinite([mean, std, costs]).all() or (costs < 0).any():
        raise DataError(f"{paths['meta']}: avg, std and cost must be finite, and no cost negative.")
    std = np.where(std == 0, 1, std)
    hpc = read_frame(paths["hpc"]) if paths["hpc"].exists() else None

    splits = []
    for part, hpc_column in _HPC_COLUMNS.items():
        path, frame = paths[part], frames[part]
        if len(frame.columns) != len(costs) + 1 or not frame.index:
            raise DataError(f"{path}: there must be rows of {len(costs)} features and a label.")
        values = np.column_stack([_column(path, frame, name) for name in frame.columns])
        answers = None
        if hpc is not None:
            # Its three columns are padded to one length.
            answers = _classes(paths["hpc"], _column(paths["hpc"], hpc, hpc_column)[: len(values)])
            if len(answers) < len(values):
                raise DataError(f"{paths['hpc']}: {hpc_column} has fewer rows than {path.name}.")
        features = standardised(values[:, :-1], mean, std)
        splits.append(Split(features, _classes(path, values[:, -1]), answers))

    classes = 1 + max(int(split.labels.max()) for split in splits)
    check_size(train, len(costs), classes)
    names = [str(name) for name in frames["train"].columns[:-1]]
    training, validation, test = splits
    class_names = [str(label) for label in range(classes)]
    return Dataset(training, validation, test, costs, names, class_names, mean, std)


def _column(path: Path, frame: Frame, name: Any) -> Floats:
    if name not in frame.columns:
        raise DataError(f"{path}: no column is called {name}.")
    try:
        values = frame[name].astype(np.float64)
    except (ValueError, TypeError):
        raise DataError(f"{path}: the column {name} must hold numbers.") from None
    if np.isinf(values).any():
        raise DataError(f"{path}: the column {name} holds an infinite value.")
    return values


def _classes(path: Path, values: Floats) -> Labels:
    if not ((values >= 0) & (values < 2**31) & (values == values.round())).all():
        raise DataError(f"{path}: classes must be whole numbers from 0.")
    return values.astype(np.int64)
