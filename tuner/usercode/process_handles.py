"""Finds the child processes that global variables hold, and that later runs may therefore use."""

import contextlib
import gc
import sys
import threading
from types import FrameType

_ID_ATTRIBUTES = {"Popen": "pid", "BaseProcess": "pid", "ResourceTracker": "_pid"}
"""By the class's bare name, because libraries such as joblib carry copies of these classes."""

_BOOKKEEPERS = ("sys", "subprocess", "multiprocessing", "tuner")
"""These packages' globals list processes whether or not anybody will use them again."""


def held_process_ids(code: object) -> set[int]:
    """Follow references from the modules and from `code`, but not into threads or their frames."""
    modules = dict(sys.modules)
    seen = {
        id(getattr(module, "__dict__", None))
        for name, module in modules.items()
        if name.partition(".")[0] in _BOOKKEEPERS
    }
    tracker = getattr(modules.get("multiprocessing.resource_tracker"), "_resource_tracker", None)
    reached = [code, tracker, *modules.values()]
    # By id, since a metaclass may make its classes unhashable.
    roles: dict[int, str | None] = {}
    pids = set()
    while reached:
        followed = []
        for key, item in _by_identity(reached).items():
            if key in seen:
                continue
            seen.add(key)
            kind = type(item)
            if id(kind) not in roles:
                roles[id(kind)] = _role(kind)
            if role := roles[id(kind)]:
                with contextlib.suppress(ValueError):  # A closed handle has no id.
                    pids.add(getattr(item, role, None))
            elif role is not None:
                followed.append(item)
        reached = gc.get_referents(*followed)
    return {pid for pid in pids if isinstance(pid, int)}


def _by_identity(items: list[object]) -> dict[int, object]:
    """Drop repeats and plain values without a Python loop: torch alone has a million of them."""
    containers = list(filter(gc.is_tracked, items))
    return dict(zip(map(id, containers), containers, strict=True))


def _role(kind: type) -> str | None:
    """Return the attribute with a handle's process id, "" to look inside, or None to stop."""
    if issubclass(kind, threading.Thread | FrameType) or str(kind.__module__).startswith("tuner."):
        return None
    names = (base.__name__ for base in kind.__mro__)
    return next((_ID_ATTRIBUTES[name] for name in names if name in _ID_ATTRIBUTES), "")
