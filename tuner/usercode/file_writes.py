"""Notices which files the code in this process writes, so that shared ones can be warned of.

Modification times cannot say which of several running trials wrote a file, so the calls are
watched: Python's through an audit hook, and those of common native writers through a wrapper.
Programs load this file under their own interpreter, so it needs only the standard library.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

LIST_VARIABLE = "TUNER_WRITTEN_FILES"
"""Names the file in which a program's Python processes list what they write."""

REPLACE, UPDATE, APPEND, ENTRY, TREE = "replace", "update", "append", "entry", "tree"
"""The changes to a path. ENTRY makes or removes its name, and TREE removes all that is below it."""

MAX_FILES = 40
_MAX_NOTED = 1000
_SYSTEM = ("/dev", "/proc", "/sys")

_NATIVE_WRITERS = {
    "torch.serialization": ("_open_zipfile_writer", 0),
    "safetensors.torch": ("serialize_file", 1),
    "safetensors.numpy": ("serialize_file", 1),
    "h5py._hl.files": ("make_fid", 0),
}
"""For each module, the function that hands a path to native code, and that path's position."""

_EVENTS = frozenset(("open", "os.rename", "os.mkdir", "os.remove", "shutil.rmtree"))

observer: Callable[[str, str], None] | None = None
"""Is called with an absolute path and the kind of change, just before the change is made."""


@functools.lru_cache
def install(after_import: Callable[[str, Callable[[Any], None]], None]) -> None:
    sys.addaudithook(_audit)
    for name, (function, position) in _NATIVE_WRITERS.items():
        after_import(name, functools.partial(_wrap, function, position))


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or observer is None:
        return
    if event == "open":
        flags = arguments[2]
        if flags & os.O_EXCL:
            _notify(arguments[0], ENTRY)
        elif flags & os.O_APPEND:
            _notify(arguments[0], APPEND)
        elif flags & (os.O_WRONLY | os.O_RDWR):
            _notify(arguments[0], REPLACE if flags & os.O_TRUNC else UPDATE)
    elif arguments[-1] in (None, -1):  # Otherwise the path is relative to a descriptor.
        _notify(arguments[0], TREE if event == "shutil.rmtree" else ENTRY)
        if event == "os.rename":
            _notify(arguments[1], REPLACE)


def _wrap(name: str, position: int, module: Any) -> None:
    real = getattr(module, name, None)

    def notify_and_call(*arguments: Any, **options: Any) -> Any:
        mode = arguments[1] if name == "make_fid" else "w"
        if mode != "r" and len(arguments) > position:
            _notify(arguments[position], REPLACE if mode == "w" else UPDATE)
        return real(*arguments, **options)  # type: ignore[misc]

    if real is not None:
        setattr(module, name, notify_and_call)


def _notify(path: Any, change: str) -> None:
    if observer is not None and isinstance(path, (str, bytes, os.PathLike)):
        with contextlib.suppress(OSError):
            observer(os.path.abspath(os.fsdecode(path)), change)  # noqa: PTH100


def note(noted: set[str], path: str, change: str) -> bool:
    """Add `path` to `noted`, and return True, if it is new and its content is being overwritten."""
    if change not in (REPLACE, UPDATE) or path in noted or "__pycache__" in path:
        return False
    if len(noted) >= _MAX_NOTED:
        noted.pop()
    noted.add(path)
    return True


def list_in_file() -> None:
    """Make this process of a program append the paths that it writes to its run's list."""
    global observer
    noted: set[str] = set()
    listing = os.environ.get(LIST_VARIABLE)

    def append(path: str, change: str) -> None:
        if listing and note(noted, path, change):
            with Path(listing).open("ab") as file:
                file.write(os.fsencode(path) + b"\0")

    observer = append


def shared(paths: Iterable[str], run_folder: Path, sweep_folder: Path) -> list[str]:
    """Return those of `paths` that another run could overwrite, without caches and scratch."""
    import tempfile

    found, scratch = set(), (tempfile.gettempdir(), *_SYSTEM)
    for path in paths:
        file = Path(os.path.realpath(path))
        if not os.path.isfile(file) or file.is_relative_to(run_folder.resolve()):  # noqa: PTH113
            continue
        if file.is_relative_to(sweep_folder.resolve()):
            name = file.relative_to(sweep_folder.resolve())
        elif any(file.is_relative_to(os.path.realpath(folder)) for folder in scratch):
            continue
        else:
            name = file
        if "cache" not in str(name).lower() and name.suffix not in (".lock", ".tmp"):
            found.add(str(file))
    return sorted(found)[:MAX_FILES]
