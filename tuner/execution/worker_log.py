"""A worker's progress in its own log, the only live text that Ray's dashboard shows of it."""

import contextlib
import os
import time
from collections.abc import Sequence

from tuner.execution.jobs import Ended, Job, Message, Passes

_QUIET_SECONDS = 5


class WorkerLog:
    def __init__(self, metric: str) -> None:
        self._metric = metric
        # A copy, so that whatever captures a learner's output does not take these lines for it.
        self._file = os.dup(1)
        self._said_at = 0.0

    def received(self, jobs: Sequence[Job]) -> None:
        self._say([f"trial {job.run.id} received: {job.run.params}" for job in jobs])

    def sent(self, batch: Sequence[Message]) -> None:
        due = time.monotonic() - self._said_at >= _QUIET_SECONDS
        lines = []
        for message in batch:
            if isinstance(message, Ended):
                run = message.run
                lines.append(f"trial {run.id} {run.state}: {run.reason or run.value}")
            elif due and isinstance(message, Passes):
                row = message.rows[-1]
                value = f"{self._metric} {row.get(self._metric)}"
                lines.append(f"trial {message.run} at pass {row['pass']:g}: {value}")
        self._say(lines)

    def _say(self, lines: Sequence[str]) -> None:
        if lines:
            self._said_at, clock = time.monotonic(), time.strftime("%H:%M:%S")
            text = "".join(f"{clock} {line}\n" for line in lines)
            with contextlib.suppress(OSError):
                os.write(self._file, text.encode(errors="replace"))
