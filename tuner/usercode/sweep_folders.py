"""Tells a sweep's output from the user's own files, among which it may lie."""

import os
from pathlib import Path

_FILES = ("log.jsonl", "meta.json")


def is_sweep_folder(folder: Path) -> bool:
    """Say whether `folder` has both files of a sweep. Either name alone is common in data."""
    return all(os.path.isfile(folder / name) for name in _FILES)  # noqa: PTH113
