"""Runs the user's Python code in a new process for each run, with the calls sent over a socket."""

import contextlib
import dataclasses
import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Sequence
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

import cloudpickle

from trainables import Cohort, Failed, Metrics, Params, State
from tuner.usercode import lifecycle, process_groups
from tuner.usercode.process_groups import ProcessGroup
from tuner.usercode.process_output import ProcessOutput
from tuner.usercode.run_context import run_being_built
from tuner.usercode.target import Target

ECHO = "echo"
"""A request that is its own reply."""

_POLL_SECONDS = 0.1
_WHOLE_WRITE_BYTES = 4096
"""A signal cannot split a message of this size."""

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]);"
    "from tuner.usercode.isolated_process import serve; serve(int(sys.argv[2]))"
)


class IsolatedCohort(Cohort, lifecycle.HostedCode):
    """The process builds the same cohort as this one would, and does nothing between calls."""

    def __init__(
        self, target: Target, members: Sequence[Params], data: Any, seed: int, device: str
    ) -> None:
        super().__init__(members, data, seed, device)
        self._awaited: str | None = None
        self._mid_message = False
        self._written: list[str] = []
        self._user_attrs: dict[str, Any] = {}
        with contextlib.ExitStack() as held:
            run = dataclasses.replace(run_being_built(held), isolate=False)
            self._connection, theirs = Pipe()
            held.callback(self._connection.close)
            with theirs:
                paths = json.dumps([str(Path(entry).absolute()) for entry in sys.path])
                command = [sys.executable, "-u", "-P", "-c", _START, paths, str(theirs.fileno())]
                self._group = ProcessGroup(command, target.folder, os.environ, [theirs.fileno()])
            self._output = ProcessOutput(self._group.leader, held)
            held.callback(self._output.copy, last=True)
            held.callback(self._group.end, self._output.copy)
            # The arguments can be unpickled only after the user's modules have been imported.
            arguments = cloudpickle.dumps((self.members, data, seed, device))
            self._call("build", dataclasses.replace(target, isolate=False), run, arguments)
            self._held = held.pop_all()

    def step(self) -> Sequence[Metrics | None]:
        return self._call("step")  # type: ignore[no-any-return]

    def keep(self, positions: Sequence[int]) -> None:
        self._call("keep", list(positions))

    def start(self) -> Sequence[Metrics | None] | None:
        return self._call("start")  # type: ignore[no-any-return]

    def state(self, position: int) -> State | None:
        return self._call("state", position)  # type: ignore[no-any-return]

    def load(self, states: Sequence[State]) -> None:
        self._call("load", states)

    def weights(self, position: int) -> State | None:
        return self._call("weights", position)  # type: ignore[no-any-return]

    def test(self, position: int) -> Metrics | None:
        return self._call("test", position)  # type: ignore[no-any-return]

    def can_save(self) -> bool:
        return bool(self._call("can_save"))

    def wind_down(self) -> Metrics | None:
        return self._call("wind_down")  # type: ignore[no-any-return]

    def checkpoint_pass(self) -> int | None:
        return self._call("checkpoint_pass")  # type: ignore[no-any-return]

    def suspend(self) -> Sequence[Metrics]:
        rows = self._abandon_call()
        return [*rows, *self._call("suspend")] if self._is_idle() else rows

    def written_files(self) -> list[str]:
        return self._written

    def answer(self, reply: lifecycle.Reply) -> None:
        self._call("answer", reply)

    def user_attrs(self) -> dict[str, Any]:
        return self._user_attrs

    def close(self) -> None:
        with self._held:
            self._abandon_call()
            if self._is_idle():
                self._written, self._user_attrs = self._call("close")
                self._wait_for_exit()

    def _is_idle(self) -> bool:
        return self._awaited is None and self._group.leader.poll() is None

    def _call(self, method: str, *arguments: Any) -> Any:
        self._abandon_call()
        self._awaited = method
        self._send(method, *arguments)
        while not self._has_reply():
            pass
        result, error = self._receive()
        self._awaited = None
        if error is not None:
            raise error
        return result

    def _send(self, method: str, *arguments: Any) -> None:
        request = pickle.dumps((method, arguments))
        self._mid_message = len(request) > _WHOLE_WRITE_BYTES
        with contextlib.suppress(ConnectionError):
            self._connection.send_bytes(request)
        self._mid_message = False

    def _has_reply(self) -> bool:
        """Wait a moment for the reply or the process's death, and copy its output meanwhile."""
        ready = self._output.wait(_POLL_SECONDS, self._connection.fileno())
        self._output.copy()
        return self._connection.fileno() in ready or self._group.leader.poll() is not None

    def _receive(self) -> tuple[Any, Exception | None]:
        self._mid_message = True
        # A child of the process may keep the socket open after its death.
        with contextlib.suppress(EOFError, OSError):
            if self._connection.poll():
                reply: tuple[Any, Exception | None] = self._connection.recv()
                self._mid_message = False
                return reply
        self._wait_for_exit()
        self._group.end()
        self._output.copy(last=True)
        code = self._group.leader.returncode
        return None, Failed(self._output.why_failed("the run's process", code))

    def _abandon_call(self) -> list[Metrics]:
        """End the call that a signal left unanswered. Return its pass, if it got that far.

        The signal may have come before the call was sent, so an echo marks the last reply.
        """
        if self._awaited is None:
            return []
        rows: list[Metrics] = []
        deadline = time.monotonic() + process_groups.GRACE_SECONDS
        if not self._mid_message:
            self._send(ECHO)
        while not self._mid_message and time.monotonic() < deadline:
            self._group.leader.send_signal(lifecycle.INTERRUPT_SIGNAL)
            if self._has_reply():
                result, error = self._receive()
                if result == ECHO:
                    self._awaited = None
                    return rows
                if self._awaited == "step" and error is None:
                    rows = [row for row in result if row is not None and "pass" not in row]
        self._group.end(self._output.copy)
        return rows

    def _wait_for_exit(self) -> None:
        deadline = time.monotonic() + process_groups.GRACE_SECONDS
        while self._group.leader.returncode is None and time.monotonic() < deadline:
            self._output.copy()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._group.leader.wait(_POLL_SECONDS)
