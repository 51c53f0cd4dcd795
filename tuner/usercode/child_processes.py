"""Ends the processes that a run's Python code started in this process and left behind."""

import contextlib
import gc
import os
import resource
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from tuner.usercode import process_tags
from tuner.usercode.process_handles import held_process_ids

if TYPE_CHECKING:
    from psutil import Process

_EXIT_SECONDS = 1.0
_FORK_SERVER_FIELDS = ("_forkserver_address", "_forkserver_alive_fd", "_forkserver_pid")


class ChildProcesses:
    """The processes that start between `enter` and `leave`, and all their descendants.

    One is spared if a global still holds its handle, as a pool that was made at import time does
    for workers that it starts on first use. Later runs will use it, and it ends with the worker.
    """

    _live: ClassVar[int] = 0

    def __init__(self, code: object) -> None:
        """`code` is the user's, whose globals may belong to no module."""
        self._code = code
        self._tag = process_tags.new_tag()
        self._started, self._reaped = time.time(), _work_of_reaped_children()
        self._fork_server: dict[str, Any] = dict.fromkeys(_FORK_SERVER_FIELDS)
        ChildProcesses._live += 1

    def enter(self) -> None:
        self._outer_tag = process_tags.set_tag(self._tag)
        self._swap_fork_server()

    def leave(self) -> None:
        process_tags.set_tag(self._outer_tag)
        self._swap_fork_server()

    def close(self) -> None:
        try:
            spared = self.end()
        finally:
            ChildProcesses._live -= 1
        address, keep_alive, pid = map(self._fork_server.get, _FORK_SERVER_FIELDS)
        if keep_alive is not None and pid not in spared:
            os.close(keep_alive)
            with contextlib.suppress(OSError, ValueError):
                Path(str(address)).unlink()

    def end(self) -> set[int]:
        """Send SIGTERM, and SIGKILL soon after. Return the ids of the processes that are spared."""
        found = self._find()
        if not found:
            return set()
        spared: set[int] = set()
        # Searching the globals takes a second beside torch, and an idle fork server needs none.
        if [process.pid for process in found] != [self._fork_server["_forkserver_pid"]]:
            # A pool that is garbage stops its own workers. Killed first, they would be replaced.
            gc.collect()
            found = self._find()
            spared = _needed_by(by_id(held_process_ids(self._code))) if found else spared
        unwanted = [process for process in found if process.pid not in spared]
        for process in unwanted:
            with _if_still_there():
                process.terminate()
        _wait_for(unwanted)
        kill(unwanted)
        _reap(unwanted)
        return spared

    def _find(self) -> "list[Process]":
        if process_tags.SUPPORTED:
            had_children = _has_children() or _work_of_reaped_children() != self._reaped
            return by_id(process_tags.tagged(self._tag)) if had_children else []
        # Without tags, a process can be told to be this run's only while there is no other run.
        found = []
        for process in family(by_id([os.getpid()]))[1:] if ChildProcesses._live <= 1 else ():
            with _if_still_there():
                found += [process] * (process.create_time() >= self._started)
        return found

    def _swap_fork_server(self) -> None:
        """Give the run its own fork server, whose children get its tag and its variables."""
        if module := sys.modules.get("multiprocessing.forkserver"):
            fields = vars(module._forkserver)
            names = [name for name in fields if name.startswith("_forkserver_")]
            outgoing = {name: fields[name] for name in names}
            fields.update({name: self._fork_server.get(name) for name in names})
            self._fork_server = outgoing


def by_id(pids: Iterable[int]) -> "list[Process]":
    found = []
    for pid in pids:
        import psutil

        with _if_still_there():
            found.append(psutil.Process(pid))
    return found


def family(parents: "Sequence[Process]") -> "list[Process]":
    """Return `parents`, followed by their descendants."""
    found = list(parents)
    for parent in parents:
        with _if_still_there():
            found += parent.children(recursive=True)
    return found


def is_running(process: "Process") -> bool:
    with _if_still_there():
        return process.is_running() and process.status() != "zombie"
    return False


def kill(processes: "Sequence[Process]") -> None:
    """Send SIGKILL, and wait briefly, so that the next run finds their memory free."""
    for process in processes:
        with _if_still_there():
            process.kill()
    _wait_for(processes)


def _wait_for(processes: "Sequence[Process]") -> None:
    deadline = time.monotonic() + _EXIT_SECONDS
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.002)


def _reap(processes: "Sequence[Process]") -> None:
    import multiprocessing

    # It must collect its own children, or it takes them to be alive for ever.
    pids = {process.pid for process in processes}
    for child in multiprocessing.active_children():
        if child.pid in pids:
            child.join(_EXIT_SECONDS)
    for process in processes:
        with _if_still_there():
            if process.ppid() == os.getpid():
                process.wait(_EXIT_SECONDS)


def _needed_by(held: "Sequence[Process]") -> set[int]:
    """Return the ids of `held`, their descendants, and their ancestors such as a fork server."""
    needed = family(held)
    for process in held:
        with _if_still_there():
            needed += process.parents()
    return {process.pid for process in needed}


def _if_still_there() -> contextlib.suppress:
    import psutil

    return contextlib.suppress(psutil.Error)


def _has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def _work_of_reaped_children() -> int:
    """Return a count that grows when a child is collected, which may have left a daemon."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
