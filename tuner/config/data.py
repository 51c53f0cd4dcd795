"""Resolves a sweep's `data` and the files that it names."""

import contextlib
from pathlib import Path
from typing import Any

from trainables import DataSpec, SettingError
from tuner.config.document import Document


def located(data: Any, declared: DataSpec | None, folder: Path) -> tuple[Any, dict[str, Path]]:
    """`data` with its paths made absolute, and those paths by key ("" if `data` is itself one)."""
    if isinstance(data, str):
        path = _absolute(folder, data)
        # For a user's own code, text that names no file may be a dataset's name.
        return (str(path), {"": path}) if declared or _exists(path) else (data, {})
    if not isinstance(data, dict):
        return data, {}
    keys = [o.name for o in declared.options(data) if o.type is Path] if declared else ["path"]
    paths = {key: _absolute(folder, data[key]) for key in keys if isinstance(data.get(key), str)}
    return {**data, **{key: str(path) for key, path in paths.items()}}, paths


def check_data(document: Document, declared: DataSpec | None, folder: Path) -> bool:
    """Check `data` and fill in its defaults. Returns whether it names any file."""
    data = document.content.get("data")
    if declared and isinstance(data, str) and data in declared.generators:
        data = data if _exists(folder / data) else {"generator": data}
    if declared and not isinstance(data, str | dict | None):
        raise document.error(("data",), "must be a path, or a mapping with `generator` or `path`.")
    try:
        resolved = declared.resolve(data) if declared else data
    except SettingError as error:
        raise document.error(("data", error.key), error.problem) from None
    _, paths = located(resolved, declared, folder)
    for key, path in paths.items():
        if not _exists(path):
            at = ("data",) if isinstance(data, str) else ("data", key)
            raise document.error(
                at, f"{path} does not exist. Paths are relative to the sweep file."
            )
    document.content["data"] = resolved
    return bool(paths)


def _absolute(folder: Path, text: str) -> Path:
    path = Path(text)
    with contextlib.suppress(RuntimeError):  # ~name, for a user who does not exist
        path = path.expanduser()
    return folder / path


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # too long to be a path
        return False
