"""Starts a program so that it and all its children end with the run, or with this process."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tuner.usercode import process_tags
from tuner.usercode.child_processes import by_id, family, is_running, kill

GRACE_SECONDS = 3.0


class ProcessGroup:
    def __init__(
        self,
        arguments: Sequence[str],
        folder: Path,
        env: Mapping[str, str],
        pass_fds: Sequence[int] = (),
    ) -> None:
        self._tag = process_tags.new_tag()
        with process_tags.tagging(self._tag):
            self.leader = subprocess.Popen(
                arguments,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
                pass_fds=pass_fds,
            )
        self._ended = False
        process_tags.watch_group(self.leader.pid)

    def end(
        self, meanwhile: Callable[[], object] | None = None, save_seconds: float | None = None
    ) -> None:
        """Send SIGTERM, then SIGKILL once the leader has gone or the grace is over.

        `save_seconds` is a longer grace that every member gets, since the leader may be a shell
        that exits at once. `meanwhile` empties the pipes, so that no member blocks on them.
        """
        if self._ended:
            return
        # Launchers such as torchrun put their children in groups of their own.
        members = family(by_id([self.leader.pid])) if self.leader.poll() is None else []
        deadline, pause = time.monotonic() + (save_seconds or GRACE_SECONDS), 0.0005
        try:
            self._signal(signal.SIGTERM)
            while time.monotonic() < deadline and (
                self.leader.poll() is None or (save_seconds and any(map(is_running, members)))
            ):
                if meanwhile:
                    meanwhile()
                time.sleep(pause := min(2 * pause, 0.02))
        finally:
            self._signal(signal.SIGKILL)
            self.leader.wait()
            kill([*members, *by_id(process_tags.tagged(self._tag))])
            self._ended = True
            process_tags.forget_group(self.leader.pid)

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.leader.pid, number)
