"""Reads a child process's output without waiting, and explains the process's failure with it."""

import codecs
import os
import re
import select
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Iterable
from contextlib import ExitStack

MAX_LINE = 1 << 20
_LAST_LINES = 20
_EXCEPTION = re.compile(r"(\[rank\d+\]: )?[\w.]*(Error|Exception)(:|$)")
_LAUNCHERS_ERROR = "ChildFailedError"
_LOST_PEER = re.compile(r"by peer|NCCL")


class Pipe:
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


class ProcessOutput:
    """Copies a process's two streams to this one's, and remembers their last lines."""

    def __init__(self, process: "subprocess.Popen[bytes]", cleanup: ExitStack) -> None:
        assert process.stdout and process.stderr
        self._out = Pipe(cleanup.enter_context(process.stdout).fileno())
        self._err = Pipe(cleanup.enter_context(process.stderr).fileno())
        self._last_output: deque[str] = deque(maxlen=_LAST_LINES)
        self._last_errors: deque[str] = deque(maxlen=_LAST_LINES)
        self._exceptions: deque[str] = deque(maxlen=_LAST_LINES)

    def wait(self, seconds: float, *others: int) -> list[int]:
        """Wait for output, or for one of the descriptors `others`. Return those that are ready."""
        poll = select.poll()
        streams = [pipe.descriptor for pipe in (self._out, self._err) if pipe.open]
        for descriptor in (*streams, *others):
            poll.register(descriptor, select.POLLIN)
        return [descriptor for descriptor, _ in poll.poll(1000 * seconds)]

    def copy(self, last: bool = False) -> tuple[list[str], list[str]]:
        """Copy what has arrived. Return the lines that it completes, of output and of errors."""
        output, printed = self._out.read(last)
        errors, error_lines = self._err.read(last)
        sys.stdout.write(output)
        sys.stderr.write(errors)
        self._last_output.extend(filter(str.strip, printed))
        self._last_errors.extend(filter(str.strip, error_lines))
        self._exceptions.extend(line[:500] for line in error_lines if _EXCEPTION.match(line))
        return printed, error_lines

    def why_failed(self, subject: str, code: int) -> str:
        """Return the reason for the exit status `code`. Tables show only its first line."""
        how = f"exited with code {code}"
        if code < 0:
            how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
        lines = [line[:500] for line in self._last_errors or self._last_output]
        if not lines:
            return f"{subject} {how}"
        # Hydra, launchers and exit handlers print more after a traceback.
        error = next(filter(_EXCEPTION.match, reversed(lines)), lines[-1])
        if any(_LAUNCHERS_ERROR in line for line in self._exceptions):
            error = _first_ranks_error(self._exceptions) or error
        context = ["Its last lines:", *lines] if len(lines) > 1 else []
        return "\n".join([f"{subject} {how}: {error.strip()}", *context])


def _first_ranks_error(exceptions: Iterable[str]) -> str | None:
    """`torchrun` names no cause. When one rank fails, the others then fail to reach it."""
    errors = [line for line in exceptions if _LAUNCHERS_ERROR not in line]
    ranked = [line for line in errors if line.startswith("[rank")]
    causes = [line for line in ranked if not _LOST_PEER.search(line)] or ranked
    return causes[0] if causes else errors[-1] if errors else None
