"""Lists what a run has left in its folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path


def own_files(folder: Path) -> Iterator[Path]:
    """Yield the files in `folder`, without links that lead out of it, such as a run's inputs."""
    real = folder.resolve()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and (not path.is_symlink() or path.resolve().is_relative_to(real)):
            yield path


def stamps(folder: Path) -> dict[Path, tuple[int, int]]:
    """Return the size and time of each file in `folder`."""
    found = {}
    for path in own_files(folder):
        with contextlib.suppress(FileNotFoundError):
            found[path] = (status := path.stat()).st_size, status.st_mtime_ns
    return found
