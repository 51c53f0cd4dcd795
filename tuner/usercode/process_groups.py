"""Starts a program so that it and all its children end with the trial, or with this process."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, ClassVar

if TYPE_CHECKING:
    import psutil

GRACE_SECONDS = 3.0

# No handler runs when a process is killed, but its pipes close. This keeps the last list of groups
# that it was sent, and kills them when its pipe closes. It leaves its parent at once, because Ray
# kills a worker's direct children when the worker exits.
_WATCHDOG = """exec 3<&0
(while read -r line <&3; do last=$line; done; [ -z "$last" ] || kill -s KILL -- $last) &"""


class ProcessGroup:
    _live: ClassVar[set[int]] = set()
    _watchdog: ClassVar[BinaryIO | None] = None

    def __init__(self, arguments: Sequence[str], folder: Path, env: Mapping[str, str]) -> None:
        self._tell_watchdog()
        self.leader = subprocess.Popen(
            arguments,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._live.add(self.leader.pid)
        self._tell_watchdog()

    def end(self) -> None:
        """SIGTERM, then SIGKILL once the leader has gone or the grace is over."""
        if self.leader.pid not in self._live:
            return
        strays = self._descendants() if self.leader.poll() is None else []
        try:
            self._signal(signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.leader.wait(GRACE_SECONDS)
        finally:
            self._signal(signal.SIGKILL)
            for stray in strays:
                with contextlib.suppress(Exception):
                    stray.kill()
            self.leader.wait()
            self._live.discard(self.leader.pid)
            self._tell_watchdog()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.leader.pid, number)

    def _descendants(self) -> "list[psutil.Process]":
        """Launchers such as torchrun put their children in groups of their own."""
        import psutil

        return psutil.Process(self.leader.pid).children(recursive=True)

    @classmethod
    def _tell_watchdog(cls) -> None:
        line = " ".join(f"-{group}" for group in cls._live).encode() + b"\n"
        if cls._watchdog is not None:
            with contextlib.suppress(BrokenPipeError):
                cls._watchdog.write(line)
                return
        reading, writing = os.pipe()
        subprocess.run(
            ["/bin/sh", "-c", _WATCHDOG],
            cwd="/",
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            check=True,
        )
        os.close(reading)
        cls._watchdog = os.fdopen(writing, "wb", buffering=0)
        cls._watchdog.write(line)
