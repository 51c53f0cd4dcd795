"""Scheduling instances: generated, or read from a user's JSON."""

import difflib
import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.errors import DataError
from trainables.files import read_text
from trainables.learner import Params
from trainables.scheduling.specs import MAX_JOBS, MAX_MACHINES

_MIN_TO_SPLIT = 10
_FIELDS = ("processing", "setup", "eligible", "scale")

Floats = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Instances:
    """Instances of one size, along the first axis."""

    processing: Floats
    setup: Floats
    """[·, i, j] is the time between job i and a job j that follows it."""
    eligible: NDArray[np.bool_]
    """[·, j, k] says whether machine k may run job j."""

    def __len__(self) -> int:
        return len(self.processing)

    def __getitem__(self, chosen: slice | NDArray[np.integer[Any]]) -> "Instances":
        return Instances(self.processing[chosen], self.setup[chosen], self.eligible[chosen])

    @property
    def size(self) -> tuple[int, int]:
        """Jobs and machines."""
        return self.eligible.shape[1], self.eligible.shape[2]


@dataclass(frozen=True)
class Dataset:
    train: Instances | None
    """None if the learner is to generate them."""
    validation: Instances
    test: Instances
    unit: float = 1.0
    """The networks see times divided by this."""


def prepare(options: Params) -> Dataset:
    validation_rng, test_rng = np.random.default_rng(options["seed"] % 2**64).spawn(2)
    if "generator" in options:
        size = options["jobs"], options["machines"]
        validation = generate(options["validation"], *size, validation_rng)
        return Dataset(None, validation, generate(options["test"], *size, test_rng))

    path = Path(options["path"])
    train = validation = test = found = read_instances(path)
    if len(found) >= _MIN_TO_SPLIT:
        fifth = len(found) // 5
        parts = np.split(validation_rng.permutation(len(found)), [fifth, 2 * fifth])
        test, validation, train = (found[part] for part in parts)
    else:
        logging.getLogger("trainables").warning(
            f"{path}: fewer than {_MIN_TO_SPLIT} instances are not split. The policy learns "
            "to schedule these very ones, and its scores say nothing about others."
        )
    return Dataset(
        train, validation, test, float(max(train.processing.max(), train.setup.max()) or 1)
    )


def generate(count: int, jobs: int, machines: int, rng: np.random.Generator) -> Instances:
    """Uniform times, symmetric setups, and each machine eligible with probability ½."""
    processing = rng.random((count, jobs), np.float32)
    setup = symmetric_uniform(count, jobs, rng)
    eligible = rng.random((count, jobs, machines), np.float32) < 0.5
    eligible |= ~eligible.any(2, keepdims=True)
    eligible |= ~eligible.any(1, keepdims=True)
    return Instances(processing, setup, eligible)


def symmetric_uniform(count: int, jobs: int, rng: np.random.Generator) -> Floats:
    upper = np.triu(rng.random((count, jobs, jobs), np.float32), 1)
    return upper + upper.transpose(0, 2, 1)


def read_instances(path: Path) -> Instances:
    """The instances in a file of one JSON object, a list of them, or one on each line."""
    records = _records(path)
    if not records:
        raise DataError(f"{path}: there are no instances.")
    found = [
        _instance(f"{path}: instance {number}", record) for number, record in enumerate(records, 1)
    ]
    sizes = ["{} jobs and {} machines".format(*eligible.shape) for _, _, eligible in found]
    for number, size in enumerate(sizes, 1):
        if size != sizes[0]:
            raise DataError(
                f"{path}: instance {number} has {size}, but the first has {sizes[0]}. "
                "Give each size a file of its own."
            )
    return Instances(*map(np.stack, zip(*found, strict=True)))


def _records(path: Path) -> list[Any]:
    text, records = read_text(path), []
    decoder, content = json.JSONDecoder(), re.compile(r"\S")
    position = 0
    while start := content.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise DataError(f"{path}:{error.lineno}: this is not JSON ({error.msg}).") from None
        except (ValueError, RecursionError):
            raise DataError(f"{path}: a value is too long or too deeply nested.") from None
        records += value if isinstance(value, list) else [value]
    return records


def _instance(where: str, record: Any) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    if not isinstance(record, dict):
        raise DataError(f"{where} must be an object with processing, setup and eligible.")
    record = {"scale": 1} | {key.strip().lower(): value for key, value in record.items()}

    def field(name: str, axes: int, shape: str) -> Floats:
        if name not in record:
            others = [key for key in record if key not in _FIELDS]
            near = difflib.get_close_matches(name, others, n=1)
            raise DataError(f"{where} has no {name}." + (f" Is it {near[0]}?" if near else ""))
        try:
            values = np.array(record[name], dtype=np.float64)
        except (ValueError, TypeError, OverflowError):
            values = np.array([])
        if values.ndim != axes or not values.size:
            raise DataError(f"{where}: {name} must be {shape}.")
        if not ((values >= 0) & (values < 1e15)).all():
            raise DataError(f"{where}: {name} must hold numbers from 0 to 1e15.")
        return values

    processing = field("processing", 1, "a list with a time for each job")
    setup = field("setup", 2, "a list with a row of times for each job")
    eligible = field("eligible", 2, "a list with a row of 0 and 1 for each job")
    scale = field("scale", 0, "a number")
    jobs, machines = len(processing), eligible.shape[1]
    if jobs > MAX_JOBS or machines > MAX_MACHINES:
        raise DataError(f"{where}: the limit is {MAX_JOBS} jobs and {MAX_MACHINES} machines.")
    if setup.shape != (jobs, jobs):
        raise DataError(f"{where}: setup must have {jobs} rows of {jobs} times.")
    if len(eligible) != jobs:
        raise DataError(f"{where}: eligible must have {jobs} rows, one for each job.")
    if not np.isin(eligible, (0, 1)).all():
        raise DataError(f"{where}: eligible must hold only 0 and 1.")
    if len(stranded := np.flatnonzero(~eligible.any(1))):
        raise DataError(f"{where}: job {stranded[0]} (from 0) has no eligible machine.")
    if scale < 1e-15:
        raise DataError(f"{where}: scale must be 1e-15 or more.")
    np.fill_diagonal(setup, 0)  # Never incurred, and often a large filler.
    return processing / scale, setup / scale, eligible.astype(bool)
