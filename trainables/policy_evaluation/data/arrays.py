"""Numeric arrays in .npy, .npz and HDF5 files, checked and read a block of rows at a time."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from trainables.errors import DataError
from trainables.policy_evaluation.data.dataset import Floats, blocks
from trainables.policy_evaluation.data.options import MAX_FEATURES, MAX_TABLE_VALUES

# All that NumPy, zipfile and h5py raise for a damaged file.
_DAMAGE = (OSError, ValueError, EOFError, KeyError, RuntimeError, TypeError, SyntaxError)
_DAMAGED_STREAM = (zipfile.BadZipFile, zlib.error, tokenize.TokenError)


@contextmanager
def reading(where: object) -> Iterator[None]:
    """Turns a library's complaint about a file into a `DataError` that names it."""
    try:
        yield
    except DataError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise DataError(f"{where}: cannot be read: {error.strerror}.") from None
    except _DAMAGE + _DAMAGED_STREAM as error:
        raise DataError(f"{where}: is truncated or damaged ({error}).") from None


@dataclass(frozen=True)
class DiskArray:
    """An array on disk. Spare axes of length 1 are ignored, so d×1 and 1×d both serve as d."""

    where: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Callable[[], Iterator[NDArray[Any]]]
    """Its values in C order, cut between rows."""

    def fail(self, problem: str) -> DataError:
        return DataError(f"{self.where}: {problem}")

    def table_shape(self, meaning: str) -> tuple[int, int]:
        """Its rows and columns. `meaning` says what they should be."""
        shape = list(self.shape)
        while len(shape) > 2 and 1 in shape:
            shape.remove(1)
        if len(shape) != 2 or min(shape) < 1:
            raise self.fail(f"has shape {self.shape}, but must be {meaning}, and not empty.")
        if shape[1] > MAX_FEATURES or math.prod(shape) > MAX_TABLE_VALUES:
            raise self.fail(
                f"has shape {self.shape}, over the limit of {MAX_FEATURES:,} columns "
                f"and {MAX_TABLE_VALUES:,} numbers."
            )
        return shape[0], shape[1]

    def rows(self, shape: tuple[int, ...], why: str) -> Iterator[tuple[slice, Floats]]:
        """Blocks of finite rows, each with its place. `why` explains the `shape` that is due."""
        if [side for side in self.shape if side != 1] != [side for side in shape if side != 1]:
            raise self.fail(f"has shape {self.shape}, but must have {shape}: {why}.")
        if self.dtype.kind not in "biuf":
            raise self.fail(f"holds values of type {self.dtype}, not real numbers.")
        start = 0
        with reading(self.where):
            for piece in self.pieces():
                rows = np.asarray(piece, float).reshape(-1, *shape[1:])
                finite = np.isfinite(rows)
                if not finite.all():
                    first = np.unravel_index(finite.argmin(), rows.shape)
                    value = "NaN" if np.isnan(rows[first]) else "an infinite value"
                    raise self.fail(f"holds {value} in row {start + first[0]} (counting from 0).")
                yield slice(start, start + len(rows)), rows
                start += len(rows)

    def read(self, shape: tuple[int, ...], why: str, out: Floats | None = None) -> Floats:
        out = np.empty(shape) if out is None else out
        for place, rows in self.rows(shape, why):
            out[place] = rows
        return out

    def flags(self, n: int) -> NDArray[np.bool_]:
        values = self.read((n,), "one flag for each transition")
        odd = np.flatnonzero((values != 0) & (values != 1))
        if len(odd):
            raise self.fail(f"holds {values[odd[0]]:g} in row {odd[0]}, but a flag is 0 or 1.")
        return values.astype(bool)


class Arrays(dict[str, DiskArray]):
    """The arrays of one file or folder, by name. Asking for a missing one is a `DataError`."""

    def __init__(self, path: Path, found: dict[str, DiskArray]) -> None:
        super().__init__(found)
        self.path = path

    def __missing__(self, name: str) -> DiskArray:
        raise DataError(f"{self.path}: has no {name}. It holds: {', '.join(self) or 'no arrays'}.")

    def vector(self, name: str, d: int) -> Floats | None:
        return self[name].read((d,), "one value for each feature") if name in self else None


def npy_files(folder: Path, names: list[str]) -> Arrays:
    """Those of the files `names` that `folder` has."""
    paths = [folder / name for name in names if (folder / name).exists()]
    return Arrays(folder, {path.name: _npy(str(path), partial(path.open, "rb")) for path in paths})


@contextmanager
def open_arrays(path: Path) -> Iterator[Arrays]:
    """An .npz or HDF5 file, whatever its name."""
    with reading(path), path.open("rb") as file:
        zipped = file.read(2) == b"PK"
    if zipped:
        with reading(path):
            archive = zipfile.ZipFile(path)
        with archive:
            names = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
            found = {n: _npy(f"{path}: {n}", partial(archive.open, f"{n}.npy")) for n in names}
            yield Arrays(path, found)
        return
    import h5py

    with reading(path):
        if not h5py.is_hdf5(path):
            raise DataError(
                f"{path}: is not an .npz or HDF5 file, or is truncated. "
                "For a dataset of several files, give their folder."
            )
        hdf5 = h5py.File(path, "r", locking=False)
    with hdf5:
        with reading(path):
            found = {
                name: DiskArray(
                    f"{path}: {name}", item.shape or (), item.dtype, partial(_cut, item)
                )
                for name, item in hdf5.items()
                if isinstance(item, h5py.Dataset)
            }
        yield Arrays(path, found)


def _cut(array: Any) -> Iterator[NDArray[Any]]:
    if not array.shape or array.shape[0] == 1:
        yield array[()]
        return
    # HDF5 spends memory on every chunk that one read touches, and a chunk may be a single row.
    for block in blocks(array.shape[0], max(256, math.prod(array.shape[1:]))):
        yield array[block]


def _npy(where: str, reopen: Callable[[], IO[Any]]) -> DiskArray:
    """Unlike `np.load`, gives the shape before the values, and those in pieces."""
    with reading(where), reopen() as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, fortran, dtype = np.lib.format.read_array_header_2_0(file)
        header = file.tell()

    def take(file: IO[bytes], count: int) -> NDArray[Any]:
        data = file.read(count * dtype.itemsize)
        if len(data) < count * dtype.itemsize:
            raise DataError(f"{where}: is truncated: it is too short for its shape, {shape}.")
        return np.frombuffer(data, dtype)

    def pieces() -> Iterator[NDArray[Any]]:
        with reopen() as file:
            file.read(header)
            if fortran or not shape:
                yield from _cut(take(file, math.prod(shape)).reshape(shape, order="F"))
                return
            width = math.prod(shape[1:])
            for block in blocks(shape[0], width):
                yield take(file, (block.stop - block.start) * width)

    return DiskArray(where, shape, dtype, pieces)
