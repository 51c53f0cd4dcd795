"""Takes a model's folder to machines that cannot see it, as arrays among the sweep's data."""

import contextlib
import hashlib
import json
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trainables import caches
from trainables.errors import DataError

Files = Mapping[str, NDArray[np.uint8]]
"""The bytes of each file, by its name."""

# These are an optimiser's state, and weights for other frameworks.
_UNUSED = (".pt", ".pth", ".ckpt", ".h5", ".msgpack", ".ot", ".onnx")


def revision(folder: Path) -> str:
    """Return a digest of the names, sizes and times of the folder's files."""
    marks = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in _files(folder)]
    return hashlib.sha256(json.dumps(marks).encode()).hexdigest()


def read(folder: Path) -> Files:
    """Map the files that loading the model may need into memory."""
    files = _files(folder)
    unused = _UNUSED + (".bin",) * any(file.suffix == ".safetensors" for file in files)
    try:
        return {
            file.name: np.asarray(np.memmap(file, np.uint8, "r"))
            for file in files
            if file.suffix not in unused and file.stat().st_size
        }
    except OSError as error:
        raise DataError(f"{error.filename or folder}: {error.strerror}.") from None


def local_copy(folder: Path, wanted: str, files: Files) -> Path:
    """Return `folder` if this machine has it at the `wanted` revision, and otherwise a copy."""
    with contextlib.suppress(OSError):
        if revision(folder) == wanted:
            return folder
    copy = caches.folder() / "models" / wanted
    copy.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        # Other workers may be reading, so a file appears only when it is whole.
        if not (copy / name).exists():
            with tempfile.TemporaryDirectory(dir=copy.parent) as partial:
                Path(partial, name).write_bytes(content.data)
                Path(partial, name).replace(copy / name)
    return copy


def _files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.iterdir() if file.is_file())
