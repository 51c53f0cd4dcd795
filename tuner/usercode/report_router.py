"""Routes `tuner.report`, `tune.report` and `wandb.log` to the run that is taking its turn."""

import functools
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

from trainables import Params
from tuner import report_line
from tuner.usercode import logger_hooks, tensorboard_events, wandb_runs
from tuner.usercode.import_hooks import after_import

_TUNE_SESSION = "ray.train._internal.session"

Log = Callable[[Mapping[str, Any], int | None], None]


class ReportRouter:
    """Inside `with`, whatever is reported goes to `log`."""

    _current: ClassVar["ReportRouter | None"] = None
    _bound = threading.local()

    def __init__(
        self,
        params: Params,
        log: Log,
        tune_session: object = None,
        wandb: Mapping[str, Any] | None = None,
    ) -> None:
        _watch_imports()
        self._tune_session = tune_session
        self._wandb = wandb_runs.Bridge(params, log, wandb)
        self._log = log
        self._outer_session: Any = None

    def __enter__(self) -> None:
        ReportRouter._current = self
        report_line.receiver = ReportRouter._receive
        self._wandb.publish()
        if _TUNE_SESSION in sys.modules:
            ReportRouter.replace_session(sys.modules[_TUNE_SESSION])

    def __exit__(self, *error: object) -> None:
        ReportRouter._current = report_line.receiver = None
        if _TUNE_SESSION in sys.modules:
            vars(sys.modules[_TUNE_SESSION])["_session"] = self._outer_session

    def bind_thread(self) -> None:
        """Keep this thread's reports from reaching a later trial, should it outlive its own."""
        ReportRouter._bound.router = self

    def close(self, *, failed: bool = False) -> None:
        self._wandb.finish(failed)

    @staticmethod
    def replace_session(module: Any) -> None:
        if ReportRouter._current is not None:
            ReportRouter._current._outer_session = module._session
            module._session = ReportRouter._current._tune_session

    @staticmethod
    def bridge() -> wandb_runs.Bridge | None:
        router = ReportRouter._of_thread()
        return router._wandb if router else None

    @staticmethod
    def _receive(row: Mapping[str, Any]) -> None:
        if router := ReportRouter._of_thread():
            router._log(row, None)

    @staticmethod
    def _of_thread() -> "ReportRouter | None":
        return getattr(ReportRouter._bound, "router", ReportRouter._current)


@functools.cache
def _watch_imports() -> None:
    after_import(_TUNE_SESSION, ReportRouter.replace_session)
    after_import("wandb", lambda wandb: wandb_runs.attach(wandb, ReportRouter.bridge))
    for name in logger_hooks.TENSORBOARD_WRITERS:
        after_import(name, functools.partial(logger_hooks.watch_tensorboard, _copy_to_wandb))


def _copy_to_wandb(event: bytes) -> None:
    if event and (bridge := ReportRouter.bridge()):
        bridge.log_tensorboard(*tensorboard_events.scalars(event))
