"""What stands between a learner and the process: its output, its time, its threads, its errors."""

import contextlib
import faulthandler
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, TextIO

import trainables.learner
import trainables.specs

MAX_OUTPUT = 512 * 1024
"""A trial's log keeps this many characters from its start, and as many from its end."""

_GRACE_SECONDS = 5
_CALLERS = (
    f"{Path(__file__).parents[1]}{os.sep}",
    trainables.learner.__file__,
    trainables.specs.__file__,
    contextlib.__file__,
)


class TimedOut(BaseException):
    """Not an `Exception`, so that a user's `except Exception` cannot swallow it."""


class Transcript:
    """Collects what is printed inside `listening`, and lets it through as well."""

    listener: ClassVar["Transcript | None"] = None
    """A logging handler keeps the stream of the trial that made it, so streams look here."""

    def __init__(self) -> None:
        self._head = ""
        self._tail = ""
        self._length = 0

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        out, err = sys.stdout, sys.stderr
        sys.stdout, sys.stderr = _Tee(out), _Tee(err)
        Transcript.listener = self
        try:
            yield
        finally:
            sys.stdout, sys.stderr, Transcript.listener = out, err, None

    def write(self, text: str) -> None:
        room = max(0, MAX_OUTPUT - self._length)
        self._length += len(text)
        self._head += text[:room]
        self._tail += text[room:]
        if len(self._tail) > 2 * MAX_OUTPUT:
            self._tail = self._tail[-MAX_OUTPUT:]

    def take(self, *, last: bool = False) -> str:
        """What has not been taken yet. The end of a long output waits for the `last` call."""
        text, self._head = self._head, ""
        if last:
            dropped = self._length - 2 * MAX_OUTPUT
            text += f"\n[{dropped:,} characters left out]\n" if dropped > 0 else ""
            text, self._tail = text + self._tail[-MAX_OUTPUT:], ""
        return text


class _Tee:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        if Transcript.listener:
            Transcript.listener.write(text)
        return self._stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextlib.contextmanager
def deadline(seconds: float | None, *, may_exit: bool) -> Iterator[None]:
    """Raise `TimedOut` after `seconds`. Native code can ignore that; then the process exits."""
    if seconds is None or threading.current_thread() is not threading.main_thread():
        yield
        return

    def ring(*_: object) -> None:
        raise TimedOut

    if seconds <= 0:
        raise TimedOut
    previous = signal.signal(signal.SIGALRM, ring)
    if may_exit:
        faulthandler.dump_traceback_later(seconds + _GRACE_SECONDS, exit=True, file=2)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        if may_exit:
            faulthandler.cancel_dump_traceback_later()


@contextlib.contextmanager
def threads_capped(cpus: float) -> Iterator[None]:
    """Numeric libraries, loaded or yet to be, use as many threads as the trial has CPUs."""
    from threadpoolctl import threadpool_limits

    count = max(1, int(cpus))
    names = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    with environment(dict.fromkeys(names, str(count))), threadpool_limits(count):
        yield


@contextlib.contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def users_traceback(error: BaseException) -> str:
    """The traceback without the frames that only call the learner."""
    report = traceback.TracebackException.from_exception(error)
    theirs = [frame for frame in report.stack if not frame.filename.startswith(_CALLERS)]
    if isinstance(error, TimedOut) and not theirs:
        return ""
    report.stack[:] = theirs or report.stack
    text = io.StringIO()
    report.print(file=text)
    return text.getvalue()
