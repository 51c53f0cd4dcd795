"""Finds learners by name: each family's `specs.SPECS`, then installed packages' entry points."""

import functools
import importlib
import pkgutil
from pathlib import Path
from typing import Any

from trainables.errors import SettingError, hint
from trainables.specs import Spec

ENTRY_POINT_GROUP = "tuner.trainables"


@functools.cache
def _built_ins() -> dict[str, Spec]:
    here = Path(__file__).parent
    return {
        found.name: found
        for family in pkgutil.iter_modules([str(here)])
        if (here / family.name / "specs.py").exists()
        for found in importlib.import_module(f"trainables.{family.name}.specs").SPECS
    }


def _entry_points() -> dict[str, Any]:
    from importlib import metadata  # slow to import, and a built-in does not need it

    return {entry.name: entry for entry in metadata.entry_points(group=ENTRY_POINT_GROUP)}


def names() -> list[str]:
    """Every name that `spec` knows."""
    return list({**_built_ins(), **_entry_points()})


def spec(name: str) -> Spec:
    """The declaration of a built-in, or the `Spec` that an entry point of that name refers to."""
    if name in _built_ins():
        return _built_ins()[name]
    entry = _entry_points().get(name)
    if entry is None:
        raise SettingError("trainable", f"no built-in is called {name}. {hint(name, names())}")
    found = entry.load()
    if not isinstance(found, Spec):
        raise SettingError("trainable", f"the entry point {entry.value} is not a trainables.Spec.")
    return found
