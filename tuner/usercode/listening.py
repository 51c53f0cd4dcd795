"""Hears `tuner.report`, `tune.report` and `wandb.log` from a function in this process."""

import functools
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from trainables import Params
from tuner import report_line
from tuner.usercode import events, logger_hooks, wandb_runs
from tuner.usercode.import_hooks import after_import

_TUNE_SESSION = "ray.train._internal.session"

Log = Callable[[Mapping[str, Any], int | None], None]


class TuneSession:
    """What `tune.report`, `tune.get_checkpoint` and `tune.get_context` ask of Ray's session."""

    loaded_checkpoint = world_rank = trial_resources = None
    experiment_name = "tuner"

    def __init__(self, log: Log) -> None:
        self.done = False
        self.checkpoint: Path | None = None
        self._log = log

    @functools.cached_property
    def trial_dir(self) -> str:
        return tempfile.mkdtemp(prefix="tuner-")

    @property
    def trial_id(self) -> str:
        return Path(self.trial_dir).name

    trial_name = trial_id

    def report(self, metrics: Mapping[str, Any], checkpoint: Any = None) -> None:
        if checkpoint is not None:
            # It usually lies in a temporary folder that goes as soon as this returns.
            self.checkpoint = Path(self.trial_dir, ".reported")
            shutil.rmtree(self.checkpoint, ignore_errors=True)
            checkpoint.to_directory(str(self.checkpoint))
        self.done = bool(metrics.get("done"))
        self._log(metrics, None)

    def close(self) -> None:
        if "trial_dir" in vars(self):
            shutil.rmtree(self.trial_dir, ignore_errors=True)


class Listener:
    """Inside `with`, whatever is reported goes to `log`."""

    _current: ClassVar["Listener | None"] = None
    _bound = threading.local()

    def __init__(self, params: Params, log: Log) -> None:
        _watch_imports()
        self.tune = TuneSession(log)
        self._wandb = wandb_runs.Bridge(params, log)
        self._log = log
        self._outer_session: Any = None

    def __enter__(self) -> None:
        Listener._current = self
        report_line.receiver = Listener._receive
        self._wandb.publish()
        if _TUNE_SESSION in sys.modules:
            Listener.replace_session(sys.modules[_TUNE_SESSION])

    def __exit__(self, *error: object) -> None:
        Listener._current = report_line.receiver = None
        if _TUNE_SESSION in sys.modules:
            vars(sys.modules[_TUNE_SESSION])["_session"] = self._outer_session

    def bind_thread(self) -> None:
        """Keep this thread's reports from reaching a later trial, should it outlive its own."""
        Listener._bound.listener = self

    def close(self) -> None:
        self._wandb.finish()
        self.tune.close()

    @staticmethod
    def replace_session(module: Any) -> None:
        if Listener._current is not None:
            Listener._current._outer_session = module._session
            module._session = Listener._current.tune

    @staticmethod
    def bridge() -> wandb_runs.Bridge | None:
        listener = Listener._of_thread()
        return listener._wandb if listener else None

    @staticmethod
    def _receive(row: Mapping[str, Any]) -> None:
        if listener := Listener._of_thread():
            listener._log(row, None)

    @staticmethod
    def _of_thread() -> "Listener | None":
        return getattr(Listener._bound, "listener", Listener._current)


@functools.cache
def _watch_imports() -> None:
    after_import(_TUNE_SESSION, Listener.replace_session)
    after_import("wandb", lambda wandb: wandb_runs.attach(wandb, Listener.bridge))
    for name in logger_hooks.TENSORBOARD_WRITERS:
        after_import(name, functools.partial(logger_hooks.watch_tensorboard, _copy_to_wandb))


def _copy_to_wandb(event: bytes) -> None:
    if event and (bridge := Listener.bridge()):
        bridge.log_tensorboard(*events.scalars(event))
