"""Makes a `Dataset` from scikit-learn's bundled sets, a table, or the original's pickles."""

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import datasets
from sklearn.model_selection import train_test_split

from trainables.costly_features.datasets import Dataset, Floats, Split, check_size, standardised
from trainables.costly_features.original_files import read_original
from trainables.errors import DataError, hint
from trainables.learner import Params
from trainables.tables import Table, read_table

_MIN_CLASS_ROWS = 5
"""This gives a class three rows for training, and one for each of the other splits."""


def prepare(options: Params) -> Dataset:
    if "generator" in options:
        return _bundled(options)
    path = Path(options["path"])
    if path.name.removesuffix(".pkl").endswith("-train"):
        return read_original(path)
    return _from_table(read_table(path), options)


def _bundled(options: Params) -> Dataset:
    found = getattr(datasets, f"load_{options['generator']}")()
    costs = np.ones(found.data.shape[1])
    if options["costs"] == "random":
        rng = np.random.default_rng(options["seed"] % 2**32)
        costs = rng.choice([0.2, 0.4, 0.6, 0.8], len(costs))
    names = [str(name) for name in found.feature_names]
    return _divided(found.data, found.target_names[found.target], costs, names, options["seed"])


def _from_table(table: Table, options: Params) -> Dataset:
    label = table.column(options["label"])
    ignored = {label, *(table.column(str(name)) for name in options["ignore"] or ())}
    names = [name for name in table.columns if name not in ignored]
    labels = _labels(table, label)
    check_size(table.path, len(names), len(set(labels)))
    try:
        features = table.numbers(names)
    except DataError as error:
        raise DataError(f"{error} List columns that are not features under data.ignore.") from None
    for name, count in Counter(labels).items():
        if count < _MIN_CLASS_ROWS:
            raise DataError(
                f"{table.where(labels.index(name))}: the class {name!r} has {count} of the "
                f"{_MIN_CLASS_ROWS} rows that it needs to be in every split."
            )
    for column in np.flatnonzero(np.isnan(features).all(0)):
        logging.getLogger("trainables").warning(f"{table.path}: {names[column]} has no values.")
    costs = _costs(options["costs"], table, names) if options["costs"] else np.ones(len(names))
    return _divided(features, np.array(labels), costs, names, options["seed"])


def _labels(table: Table, column: str) -> list[str]:
    """Each row's class. Spellings that differ only in case are one class."""
    labels = table.texts(column)
    if "" in labels:
        raise DataError(f"{table.where(labels.index(''))}: this row has no {column}.")
    usual = {name.casefold(): name for name, _ in reversed(Counter(labels).most_common())}
    return [usual[name.casefold()] for name in labels]


def _costs(path: str, table: Table, names: list[str]) -> Floats:
    listed = read_table(path)
    costs: dict[str, float] = {}
    rows = zip(listed.texts("feature"), listed.numbers(["cost"])[:, 0], strict=True)
    for row, (feature, cost) in enumerate(rows):
        name = table.find(feature)
        if name is None:
            raise DataError(
                f"{listed.where(row)}: {table.path.name} has no column {feature}. "
                f"{hint(feature, names)}"
            )
        if name in costs:
            raise DataError(f"{listed.where(row)}: {feature} is listed twice.")
        if not cost >= 0:
            raise DataError(f"{listed.where(row)}: the cost of {feature} must be 0 or more.")
        costs[name] = cost
    for name in names:
        if name not in costs:
            raise DataError(f"{path}: the feature {name} has no cost.")
    return np.array([costs[name] for name in names])


def _divided(
    features: Floats, classes: NDArray[Any], costs: Floats, names: list[str], seed: int
) -> Dataset:
    class_names, labels = np.unique(classes, return_inverse=True)
    seed %= 2**32
    everything = np.arange(len(labels))
    train, rest = train_test_split(everything, test_size=0.4, stratify=labels, random_state=seed)
    validation, test = train_test_split(
        rest, test_size=0.5, stratify=labels[rest], random_state=seed
    )
    known = np.ma.masked_invalid(features[train])
    mean, std = known.mean(0).filled(0), known.std(0).filled(0)
    # Rounding leaves a constant column a deviation near 1e-17, which must not be divided by.
    std[std <= 1e-12 * np.abs(mean)] = 1
    train, validation, test = (
        Split(standardised(features[rows], mean, std), labels[rows])
        for rows in (train, validation, test)
    )
    return Dataset(train, validation, test, costs, names, list(map(str, class_names)), mean, std)
