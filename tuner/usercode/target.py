"""What a sweep file asks to run, in a form that travels to the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Target:
    """Either `trainable`, or `program` and `command` as the sweep file gave them."""

    folder: Path
    """The sweep file's folder, absolute. Users' code is found and run there."""
    trainable: str | Callable[..., Any] | None = None
    """A built-in's name, "train.py:fit", "pkg.module:Class", or the object itself."""
    program: str | None = None
    command: tuple[str, ...] | None = None
    objectives: tuple[str, ...] = ()
    """The metrics that the sweep optimises. A bare number that a function gives is the first."""
