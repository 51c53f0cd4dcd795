"""Imports one part of a package whose `__init__` would spend seconds on the others."""

import importlib
import importlib.util
import sys
from types import ModuleType


def import_parts(package: str, *parts: str) -> list[ModuleType]:
    """Leaves no trace, so that whoever imports `package` later gets all of it."""
    spec = None if package in sys.modules else importlib.util.find_spec(package)
    if spec:
        sys.modules[package] = importlib.util.module_from_spec(spec)
    try:
        return [importlib.import_module(f"{package}.{part}") for part in parts]
    finally:
        for name in list(sys.modules) if spec else ():
            if f"{name}.".startswith(f"{package}."):
                del sys.modules[name]
