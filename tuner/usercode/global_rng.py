"""Gives each learner its own stream of Python's, NumPy's and torch's global generators.

The states are swapped only when another learner takes its turn, so one that runs alone pays once.
A library is seeded when it is imported, and never imported for the sake of seeding it.
"""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from tuner.usercode.import_hooks import after_import


class _Library(NamedTuple):
    seed: Callable[[Any, int], object]
    get: Callable[[Any], Any]
    set: Callable[[Any, Any], object]


def _get_numpy(module: Any) -> Any:
    state = module.get_state(legacy=False)
    if "key" in state["state"]:
        # `set_state` reads the key item by item, many times faster from a list.
        state["state"]["key"] = state["state"]["key"].tolist()
    return state


def _get_torch(torch: Any) -> Any:
    on_gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return torch.get_rng_state(), on_gpus


def _set_torch(torch: Any, state: Any) -> None:
    torch.set_rng_state(state[0])
    if not torch.backends.cuda.is_built():
        return
    if not state[1]:
        # CUDA had not started when this was saved, and another learner has seeded it since.
        torch.cuda.manual_seed_all(torch.initial_seed())
    elif torch.cuda.is_available():
        torch.cuda.init()  # Until then calls are queued, and a queued seed is applied last.
        torch.cuda.set_rng_state_all(state[1][: torch.cuda.device_count()])


_LIBRARIES = {
    "random": _Library(lambda m, n: m.seed(n), lambda m: m.getstate(), lambda m, s: m.setstate(s)),
    "numpy.random": _Library(lambda m, n: m.seed(n), _get_numpy, lambda m, s: m.set_state(s)),
    "torch": _Library(lambda m, n: m.manual_seed(n), _get_torch, _set_torch),
}


def snapshot() -> dict[str, Any]:
    """The state of each global generator that is loaded."""
    return {name: _LIBRARIES[name].get(module) for name, module in _loaded().items()}


def restore(states: Mapping[str, Any]) -> None:
    for name, module in _loaded().items():
        if name in states:
            _LIBRARIES[name].set(module, states[name])


def _loaded() -> dict[str, Any]:
    return {name: sys.modules[name] for name in _LIBRARIES if sys.modules.get(name)}


class GlobalRngState:
    """One learner's generators. The process gets its own back when the last one is released."""

    _holder: ClassVar["GlobalRngState | None"] = None
    _live: ClassVar[int] = 0
    _outside: ClassVar[dict[str, Any]] = {}

    def __init__(self, seed: int) -> None:
        _watch_imports()
        if GlobalRngState._live == 0:
            GlobalRngState._outside = snapshot()
        GlobalRngState._live += 1
        self._seed = seed
        self._saved: dict[str, Any] = {}

    def take_turn(self) -> None:
        if GlobalRngState._holder is self:
            return
        if GlobalRngState._holder is not None:
            GlobalRngState._holder._saved = snapshot()
        GlobalRngState._holder = self
        for name, module in _loaded().items():
            if name not in self._saved:
                _LIBRARIES[name].seed(module, self._seed)
        restore(self._saved)

    def release(self) -> None:
        if GlobalRngState._holder is self:
            GlobalRngState._holder = None
        GlobalRngState._live -= 1
        if GlobalRngState._live == 0:
            restore(GlobalRngState._outside)

    @staticmethod
    def seed_on_import(name: str, module: Any) -> None:
        if GlobalRngState._holder is not None:
            _LIBRARIES[name].seed(module, GlobalRngState._holder._seed)


@functools.cache
def _watch_imports() -> None:
    for name in _LIBRARIES:
        after_import(name, functools.partial(GlobalRngState.seed_on_import, name))
