"""Turns what a learner reports into rows that can be recorded."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainables import Failed, Metrics
from tuner.records import Row

MAX_METRICS = 1000
MAX_NAME_LENGTH = 250
_BINS = 30
_CONTROL = ("done", "diverged", "pass")


def checked(metrics: Metrics) -> Metrics:
    if not isinstance(metrics, Mapping):
        raise Failed(f"step() must give a dict of metrics, not {type(metrics).__name__}")
    if len(metrics) > MAX_METRICS + sum(name in metrics for name in _CONTROL):
        raise Failed(f"a pass may report at most {MAX_METRICS:,} metrics, not {len(metrics):,}")
    return metrics


def as_row(metrics: Metrics) -> Row:
    """The numbers and histograms in `metrics`. Anything else is left out."""
    row = {}
    for name, value in metrics.items():
        recorded = value if type(value) is float else _recorded(value)
        if recorded is not None and name not in _CONTROL:
            row[str(name)[:MAX_NAME_LENGTH]] = recorded
    return row


def mean_row(rows: Sequence[Row]) -> Row:
    """Each number's mean over the rows that have it. Histograms come from the first row."""
    if len(rows) == 1:
        return rows[0]
    means = dict(rows[0])
    for name in {name: None for row in rows for name in row}:
        values = [row[name] for row in rows if isinstance(row.get(name), int | float)]
        if values:
            means[name] = sum(values) / len(values)
    return means


def _recorded(value: Any) -> Any:
    if isinstance(value, numbers.Integral):
        return int(value) if abs(int(value)) < 2**1000 else math.inf
    if hasattr(value, "detach"):
        value = value.detach().cpu().double().numpy()
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        return None
    if array.dtype.kind not in "biuf" or array.size == 0:
        return None
    if array.size == 1:
        return float(array.item())
    finite = array[np.isfinite(array)].astype(float)
    try:
        counts, edges = np.histogram(finite, _BINS)
    except (ValueError, IndexError):  # a range too wide or too narrow for float64
        return None
    return {"edges": edges.tolist(), "counts": counts.tolist()}
