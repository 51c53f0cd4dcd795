"""Runs a call in a thread that takes turns with its caller, so that it can pause anywhere."""

import contextlib
import ctypes
import os
import queue
import sys
import threading
import time
from collections.abc import Callable

_CLEAN_UP_SECONDS = 10.0
_INTERRUPT_SECONDS = 1.0


class _Stopped(BaseException):
    """Unwinds the user's function when its trial has ended."""


class Coroutine:
    """`call` runs only while `resume` waits for it."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call
        self._thread = threading.Thread(target=self._run, name="trial", daemon=True)
        self._go: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._paused: queue.SimpleQueue[bool | BaseException] = queue.SimpleQueue()
        self._running = self._stopping = False
        self._pid, self._started = os.getpid(), time.time()

    def resume(self) -> bool:
        """Run to the next `pause`. False if the call returned; its exception is raised here."""
        self._running = True
        if self._thread.ident is None:
            self._thread.start()
        else:
            self._go.put(None)
        outcome = self._paused.get()
        self._running = False
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome

    def pause(self) -> None:
        """Wait for the next `resume`. The call's own threads and forks just carry on."""
        if threading.current_thread() is not self._thread or os.getpid() != self._pid:
            return
        if not self._stopping:
            self._paused.put(True)
            self._go.get()
        if self._stopping:
            raise _Stopped

    def stop(self) -> None:
        """End the call wherever it is, running its `finally` blocks."""
        self._stopping = True
        self._go.put(None)
        if self._thread.is_alive() and not self._running:
            self._thread.join(_CLEAN_UP_SECONDS)
        if self._interrupt():
            return
        self._end_child_processes()
        if not self._interrupt():
            print("The function is inside a long call, and ends when that does.", file=sys.stderr)

    def _run(self) -> None:
        try:
            self._call()
            self._paused.put(False)
        except BaseException as error:
            self._paused.put(error)

    def _interrupt(self) -> bool:
        """Raise `_Stopped` in the thread, more than once because a bare `except` swallows it."""
        for _ in range(2):
            if self._thread.is_alive():
                ident = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(_Stopped))
                self._thread.join(_INTERRUPT_SECONDS / 2)
        return not self._thread.is_alive()

    def _end_child_processes(self) -> None:
        """An exception cannot reach a thread that is waiting for a process."""
        import psutil

        for child in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                # The clock of `create_time` is up to a second behind.
                if child.create_time() >= self._started - 1:
                    child.kill()
