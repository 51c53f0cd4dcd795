"""Lets the real `wandb` package serve a trial, with no account, network or helper process.

`wandb.init` is forced into its `disabled` mode, whose run has every method and does nothing. That
run then gets the trial's parameters, and its `log` and `summary` report to the trial. Programs
load this file under their own interpreter, so it needs only the standard library.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

ENVIRONMENT = {"WANDB_ERROR_REPORTING": "false"}

_GLOBALS = ("config", "summary", "log", "save", "watch", "define_metric", "log_artifact", "alert")


class Bridge:
    """One trial's side of `wandb`. `log` takes a row, and its step if more may join that row."""

    def __init__(
        self, params: Mapping[str, Any], log: Callable[[Mapping[str, Any], int | None], None]
    ) -> None:
        self._params = params
        self._log = log
        self._logged: set[str] = set()
        self._wandb: Any = None
        self._run: Any = None

    def init(self, wandb: Any, real_init: Callable[..., Any], *args: Any, **options: Any) -> Any:
        self._wandb = wandb
        earlier = dict(self._run.config) if self._run is not None else {}
        self._run = run = real_init(*args, **{**options, "mode": "disabled"})
        run.config.setdefaults(earlier)
        # As under a W&B agent, the script's own defaults and updates lose to the sweep.
        lock = getattr(run.config, "merge_locked", run.config.update_locked)
        lock(copy.deepcopy(dict(self._params)), user="sweep", _allow_val_change=True)
        run.summary = _Summary(self._summarise)
        run.log = self.log
        run.__class__ = _with_folder(run.__class__)
        self._log({}, None)
        self.publish()
        return run

    def log(self, data: Any, step: Any = None, commit: bool | None = None, **_: Any) -> None:
        self._logged.update(data)
        dict.update(self._run.summary, data)
        still_open = step is not None if commit is None else not commit
        self._log(data, int(step or 0) if still_open else None)

    def publish(self) -> None:
        """Make this trial's run the global one; several trials may take turns in a process."""
        if self._run is not None:
            self._wandb.run = self._run
            for name in _GLOBALS:
                setattr(self._wandb, name, getattr(self._run, name))

    def finish(self) -> None:
        if self._run is not None:
            self._run.finish()

    def _summarise(self, values: Mapping[str, Any]) -> None:
        # The summary of a logged metric is no new pass; the sweep has its own rule for that.
        self._log({name: value for name, value in values.items() if name not in self._logged}, None)


@functools.lru_cache
def _with_folder(run_class: type) -> type:
    """Scripts save models in `run.dir`, which a disabled run does not make."""

    def folder(run: Any) -> str:
        path = Path("wandb", f"run-{run.id}", "files").absolute()
        path.mkdir(parents=True, exist_ok=True)
        return str(path)

    return type(run_class.__name__, (run_class,), {"dir": property(folder)})


class _Summary(dict):  # type: ignore[type-arg]
    def __init__(self, changed: Callable[[Mapping[str, Any]], None]) -> None:
        vars(self)["_changed"] = changed

    def update(self, *args: Any, **values: Any) -> None:
        values = dict(*args, **values)
        super().update(values)
        self._changed(values)

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    __setattr__ = __setitem__

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


def attach(wandb: Any, current: Callable[[], Bridge | None]) -> None:
    """Route `wandb` to the bridge that `current` gives. While it gives none, nothing changes."""

    def replace(name: str, stand_in: Callable[..., Any]) -> None:
        real = getattr(wandb, name)

        @functools.wraps(real)
        def either(*args: Any, **options: Any) -> Any:
            bridge = current()
            if bridge is None:
                return real(*args, **options)
            return stand_in(bridge, real, *args, **options)

        setattr(wandb, name, either)

    def agent(_: Bridge, real: Any, sweep_id: str, function: Any = None, *a: Any, **k: Any) -> None:
        if function is not None:
            function()

    # A folder of run files called wandb imports as an empty package when the real one is missing.
    if hasattr(wandb, "init"):
        replace("init", lambda bridge, *args, **options: bridge.init(wandb, *args, **options))
        replace("login", lambda *args, **options: True)
        replace("sweep", lambda *args, **options: "tuner")
        replace("agent", agent)
