"""Any program as a learner: one process for each trial, heard through its pipes."""

import codecs
import json
import os
import re
import select
import signal
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from trainables import Failed, Learner, Metrics
from tuner.usercode import events
from tuner.usercode.commands import Command
from tuner.usercode.environment import program_variables
from tuner.usercode.process_groups import ProcessGroup
from tuner.usercode.sources import Sources
from tuner.usercode.target import Target

MAX_LINE = 1 << 20
_LAST_LINES = 20
_LOOK_SECONDS = 0.5
"""How often to look at event files, and how long a step's last scalars are waited for."""


class _Pipe:
    """Reads what has arrived, without ever waiting."""

    def __init__(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.open = True
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._partial = ""

    def read(self, last: bool) -> tuple[str, list[str]]:
        """The new text, and the lines that it completes. Lines over `MAX_LINE` are dropped."""
        try:
            # A pipe holds no more than this, so one read empties it.
            chunk = os.read(self.descriptor, 1 << 20)
            self.open = bool(chunk)
        except BlockingIOError:
            chunk = b""
        text = self._decoder.decode(chunk)
        *lines, partial = re.split(r"[\r\n]", text + "\n" * last)
        if lines:
            lines[0], self._partial = self._partial + lines[0], ""
        self._partial = (self._partial + partial)[: MAX_LINE + 1]
        return text, [line for line in lines if 0 < len(line) <= MAX_LINE]


class ProgramLearner(Learner):
    def __init__(self, target: Target, command: Command, *args: Any) -> None:
        super().__init__(*args)
        self._target, self._folder = target, target.folder
        self._sources = Sources(target.objectives, target.step)
        self._last_output: deque[str] = deque(maxlen=_LAST_LINES)
        self._last_errors: deque[str] = deque(maxlen=_LAST_LINES)
        self._ended = False
        self._last_look = self._last_logged = time.monotonic()
        with ExitStack() as held:
            self._start(command, held)
            self._held = held.pop_all()

    def step(self) -> Metrics | None:
        patience = 0.001
        while (row := self._sources.take()) is None and not self._ended:
            pipes = [pipe for pipe in (self._out, self._err, self._channel) if pipe.open]
            poll = select.poll()
            for pipe in pipes:
                poll.register(pipe.descriptor, select.POLLIN)
            # An exit wakes nobody if a child keeps the pipes open, so look again, ever less often.
            patience = 0.001 if poll.poll(1000 * patience) else min(2 * patience, _LOOK_SECONDS / 2)
            if self._group.leader.poll() is None:
                self._listen(last=False)
            else:
                self._finish()
        if row is None and self._group.leader.returncode:
            raise Failed(self._why_failed(self._group.leader.returncode))
        if row is None:
            self._sources.check()
        return row

    def close(self) -> None:
        with self._held:
            self._group.end()
            self._copy_output(last=True)

    def _start(self, command: Command, held: ExitStack) -> None:
        scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")))
        params_file, channel = scratch / "params.json", scratch / "reports"
        params_file.write_text(json.dumps(self.params))
        os.mkfifo(channel)
        # Opened for writing too, so that it does not read as ended between two reports.
        self._channel = _Pipe(os.open(channel, os.O_RDWR))
        held.callback(os.close, self._channel.descriptor)
        arguments = command.expand(self.params, self.seed, params_file, scratch)
        variables = program_variables(
            self._target, self.seed, self.data, params_file, channel, scratch
        )
        started = time.time()
        try:
            self._group = ProcessGroup(arguments, self._folder, {**os.environ, **variables})
        except (OSError, ValueError) as error:
            raise Failed(f"cannot start {arguments[0]}: {error}") from None
        leader = self._group.leader
        assert leader.stdout and leader.stderr
        self._out = _Pipe(held.enter_context(leader.stdout).fileno())
        self._err = _Pipe(held.enter_context(leader.stderr).fileno())
        held.callback(self._group.end)
        self._event_files = events.EventFiles(leader.pid, started)

    def _listen(self, last: bool) -> None:
        printed = self._copy_output(last)
        # Read second and heeded first, so that whatever was sent before a print is known by then.
        for line in self._channel.read(last)[1]:
            self._receive(line)
        for line in printed:
            self._sources.add_output(line)
        now = time.monotonic()
        if now - self._last_logged > _LOOK_SECONDS:
            self._sources.settle()
        if last or now - self._last_look > _LOOK_SECONDS:
            self._last_look = now
            self._read_event_files(last)

    def _copy_output(self, last: bool) -> list[str]:
        output, printed = self._out.read(last)
        errors, error_lines = self._err.read(last)
        sys.stdout.write(output)
        sys.stderr.write(errors)
        self._last_output.extend(printed)
        self._last_errors.extend(error_lines)
        for line in error_lines:
            self._sources.add_error_output(line)
        return printed

    def _receive(self, line: str) -> None:
        try:
            message = json.loads(line)
        except ValueError:
            print("A report was lost: two processes sent long ones at once.", file=sys.stderr)
            return
        self._last_logged = time.monotonic()
        if message.get("event"):
            self._sources.add(message["source"], *events.scalars(bytes.fromhex(message["event"])))
        else:
            self._sources.add(message["source"], message.get("metrics", {}), message.get("step"))

    def _read_event_files(self, last: bool) -> None:
        if "tensorboard" in self._sources:
            return
        if not last:
            self._event_files.find_open()
        elif not self._sources.has_objective:
            self._event_files.find_named(self._folder)
        for event in self._event_files.new_events():
            self._sources.add("event files", *events.scalars(event))
            self._last_logged = time.monotonic()

    def _finish(self) -> None:
        self._ended = True
        self._group.end()
        self._listen(last=True)
        self._sources.finish()

    def _why_failed(self, code: int) -> str:
        how = f"exited with code {code}"
        if code < 0:
            how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        lines = [line[:500] for line in self._last_errors or self._last_output]
        return "\n".join([f"the program {how}" + (". Its last lines:" if lines else ""), *lines])
