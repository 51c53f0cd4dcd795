"""The main loop of an isolated run's process. It answers the calls of an `IsolatedCohort`."""

import numbers
import os
import pickle
import signal
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection
from typing import Any

from trainables import Diverged, Failed, SettingError
from tuner.usercode import lifecycle, process_tags, resolve
from tuner.usercode.hosting import HostedCohort
from tuner.usercode.isolation import ECHO
from tuner.usercode.loading import users_traceback
from tuner.usercode.run_context import RunContext, building_for
from tuner.usercode.target import Target

_GIVE_METRICS = ("step", "start", "test", "wind_down", "suspend")
_GIVE_STATE = ("state", "weights")


class _Interrupted(BaseException):
    """The worker no longer waits for the call."""


class _Server:
    def __init__(self) -> None:
        self._in_call = False

    def on_interrupt(self, *_: object) -> None:
        if self._in_call:
            self._in_call = False
            raise _Interrupted

    def answer(self, method: str, arguments: tuple[Any, ...]) -> tuple[Any, Exception | None]:
        """Return the call's result and its error, in forms that need none of the user's code."""
        try:
            self._in_call = True
            try:
                result = self._call(method, arguments)
            finally:
                self._in_call = False
            return _portable(method, result), None
        except _Interrupted:
            return None, Failed("the run was interrupted")
        except SettingError as error:
            return None, SettingError(error.key, error.problem)
        except lifecycle.Pruned as error:
            return None, lifecycle.Pruned(str(error))
        except (Failed, Diverged) as error:
            return None, (Failed if isinstance(error, Failed) else Diverged)(str(error))
        except (Exception, SystemExit) as error:
            print(users_traceback(error), file=sys.stderr)
            return None, Failed(f"{type(error).__name__}: {error}".removesuffix(": "))

    def _call(self, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "build":
            return self._build(*arguments)
        if method == "close":
            self._cohort.close()
            return self._cohort.written_files(), self._cohort.user_attrs()
        return getattr(self._cohort, method)(*arguments)

    def _build(self, target: Target, run: RunContext, arguments: bytes) -> None:
        spec = resolve(target)
        with building_for(run):
            cohort = spec.build(*pickle.loads(arguments))
        assert isinstance(cohort, HostedCohort)
        self._cohort = cohort


def serve(descriptor: int) -> None:
    process_tags.keep_inherited_tag()
    os.set_inheritable(descriptor, False)
    server = _Server()
    signal.signal(lifecycle.INTERRUPT_SIGNAL, server.on_interrupt)
    with Connection(descriptor) as connection:
        method = ""
        while method != "close":
            method, arguments = connection.recv()
            connection.send((ECHO, None) if method == ECHO else server.answer(method, arguments))


def _portable(method: str, result: Any) -> Any:
    if method in _GIVE_STATE and result is not None:
        from trainables import states

        return states.from_bytes(states.to_bytes(result))
    return _plain(result) if method in _GIVE_METRICS else result


def _plain(value: Any) -> Any:
    """Return metrics without tensors or the user's own types, which the worker need not import."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return repr(value)[:500]
