"""Runs a call in a thread that takes turns with its caller, so that it can pause anywhere."""

import ctypes
import os
import queue
import sys
import threading
from collections.abc import Callable

_CLEAN_UP_SECONDS = 10.0
_INTERRUPT_SECONDS = 1.0
_POLL_SECONDS = 0.05


class Stopped(BaseException):
    """Unwinds the user's function when its trial has ended."""


class Coroutine:
    """`call` runs only while `resume` waits for it, unless that returns early."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call
        self._thread = threading.Thread(target=self._run, name="trial", daemon=True)
        self._go: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._paused: queue.SimpleQueue[bool | BaseException] = queue.SimpleQueue()
        self.running = self._stopping = False
        self._pid = os.getpid()

    def resume(self, return_early: Callable[[], bool]) -> bool:
        """Run to the next `pause`. Return False if the call ended; its exception is raised here.

        `return_early` is asked now and then. If it says so, the call is left running.
        """
        if not self.running:
            self.running = True
            if self._thread.ident is None:
                self._thread.start()
            else:
                self._go.put(None)
        while True:
            try:
                outcome = self._paused.get(timeout=_POLL_SECONDS)
                break
            except queue.Empty:
                if return_early():
                    return True
        self.running = False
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
            raise Stopped

    def stop(self, uninterrupted: "threading.RLock", end_children: Callable[[], object]) -> None:
        """End the call wherever it is, running its `finally` blocks.

        It is not interrupted while it holds the lock `uninterrupted`.
        """
        if self._stopping:
            return
        self._stopping = True
        self._go.put(None)
        if self._thread.is_alive() and not self.running:
            self._thread.join(_CLEAN_UP_SECONDS)
        if self._interrupt(uninterrupted):
            return
        # An exception cannot reach a thread that is waiting for a process.
        end_children()
        if not self._interrupt(uninterrupted):
            print("The function is inside a long call, and ends when that does.", file=sys.stderr)

    def _run(self) -> None:
        try:
            self._call()
            self._paused.put(False)
        except BaseException as error:
            # Nobody reads it after a stop, and its frames hold all the function's variables.
            self._paused.put(False if self._stopping else error)

    def _interrupt(self, uninterrupted: "threading.RLock") -> bool:
        """Raise `Stopped` in the thread, more than once because a bare `except` swallows it."""
        for _ in range(2):
            if self._thread.is_alive():
                ident = ctypes.c_ulong(self._thread.ident or 0)
                locked = uninterrupted.acquire(timeout=_CLEAN_UP_SECONDS)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ident, ctypes.py_object(Stopped))
                if locked:
                    uninterrupted.release()
                self._thread.join(_INTERRUPT_SECONDS / 2)
        return not self._thread.is_alive()
