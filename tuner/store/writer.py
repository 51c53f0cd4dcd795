"""Writes a sweep folder. Only the driver has one, and only one driver at a time."""

import contextlib
import errno
import itertools
import json
import math
import os
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TextIO

from tuner.config import Sweep
from tuner.config.document import to_yaml
from tuner.errors import TunerError
from tuner.records import Row, Trial
from tuner.store import lock
from tuner.store.folder import FORMAT, Folder, replace_file
from tuner.store.reader import OUTCOME_FIELDS, read

_ENCODER = json.JSONEncoder(separators=(",", ":"))


class Writer:
    """Records wait in memory until `commit`. `stored` shows them at once, without their passes."""

    def __init__(self, folder: Folder, new: tuple[Sweep, dict[str, Any]] | None = None) -> None:
        """Open `folder`, or start in it the sweep and provenance that `new` holds."""
        self.folder = folder
        self._waiting: list[str] = []
        self._must_sync = False
        with self._disk(), contextlib.ExitStack() as undo:
            self._lock, last_holder = lock.acquire(folder)
            undo.callback(lock.release, self._lock)
            if new:
                self._write_header(*new)
            self.stored = read(folder)
            self._rows = {id: len(run.history) for id, run in self.stored.runs.items()}
            self._log = undo.enter_context(folder.log.open("a+b", buffering=0))
            if self._drop_torn_record():
                self.stored.notes.append(f"{folder.log}: the last record was torn, and is dropped.")
            if last_holder:
                self.stored.notes.append(f"Took over a stale lock: {last_holder} died.")
            folder.stop_request.unlink(missing_ok=True)
            folder.ray_log.parent.mkdir(exist_ok=True)
            self._close = undo.pop_all()

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        self.folder.stop_request.unlink(missing_ok=True)
        self._close.close()

    def start(self, run: Trial) -> Trial:
        """Returns the record that later events will update."""
        self._add("start", number=run.number, phase=run.phase, seed=run.seed, params=run.params)
        self._rows[run.id] = 0
        return self.stored.runs[run.id]

    def rows(self, run: str) -> int:
        """How many rows of history `run` has."""
        return self._rows[run]

    def passes(self, run: str, first: int, rows: Sequence[Row]) -> None:
        """`rows` replace the history of `run` from index `first` on."""
        for keys, alike in itertools.groupby(rows, key=tuple):
            block = [[_finite(value) for value in row.values()] for row in alike]
            event = {"event": "passes", "run": run, "from": first, "keys": keys, "rows": block}
            self._waiting.append(_ENCODER.encode(event))
            first += len(block)
        self._rows[run] = first
        self.stored.runs[run].passes = rows[-1]["pass"]

    def end(self, run: Trial, rows: int, clock: float) -> Trial:
        outcome = {name: _finite(getattr(run, name)) for name in OUTCOME_FIELDS}
        self._add("end", run=run.id, **outcome, rows=rows, clock=round(clock, 3))
        return self.stored.runs[run.id]

    def budget(self, trials: int) -> None:
        self._add("budget", trials=trials)

    def session(self, **facts: Any) -> None:
        self._add("session", time=time.time(), **facts)

    def finish(self, status: str, reason: str | None) -> None:
        self._add("finish", time=time.time(), status=status, reason=reason)

    def commit(self) -> None:
        """Put the waiting records on disk."""
        if not self._waiting:
            return
        content = memoryview(("\n".join(self._waiting) + "\n").encode())
        self._waiting.clear()
        size = self._log.seek(0, os.SEEK_END)
        with self._disk():
            try:
                while content:
                    content = content[self._log.write(content) :]
                if self._must_sync:
                    os.fsync(self._log.fileno())
            except OSError:
                self._log.truncate(size)
                raise
        self._must_sync = False

    def output(self, run: str, text: str) -> None:
        with self._disk(), self.folder.output(run).open("a", errors="replace") as file:
            file.write(text)

    def checkpoint(self, run: str, content: bytes, rows: int | None = None) -> None:
        """Save an unfinished run's state after `rows` rows, or else what it leaves at its end."""
        self._must_sync = True
        self.commit()
        path = self.folder.checkpoints / (f"{run}.npz" if rows is None else f"{run}@{rows}.npz")
        with self._disk():
            replace_file(path, content)
        for older in self.folder.checkpoints.glob(f"{run}@*.npz") if rows is not None else ():
            if older != path:
                older.unlink()

    def keep_checkpoints(self, runs: Collection[str]) -> None:
        """Delete all but the final checkpoints of `runs`, and those that unfinished runs need."""
        self.commit()
        for path in self.folder.checkpoints.glob("*.npz"):
            name, midway, _ = path.stem.partition("@")
            unfinished = name in self.stored.runs and self.stored.runs[name].state == "running"
            if not (unfinished if midway else name in runs):
                path.unlink()

    def open_chatter(self) -> TextIO:
        """Ray's log, for appending."""
        with self._disk():
            return self.folder.ray_log.open("a", errors="replace")

    def best(self, text: str) -> None:
        with self._disk():
            replace_file(self.folder.best, text.encode())

    def _add(self, kind: str, **fields: Any) -> None:
        event = {"event": kind, **fields}
        self._waiting.append(_ENCODER.encode(event))
        self._must_sync |= kind != "start"
        self.stored.apply(event)

    def _write_header(self, sweep: Sweep, provenance: dict[str, Any]) -> None:
        header = {
            "format": FORMAT,
            "sweep": sweep.source,
            "way_back": os.path.relpath(sweep.folder, self.folder.path.resolve()),
            "provenance": provenance,
        }
        first = _ENCODER.encode({"event": "sweep", **header})
        replace_file(self.folder.log, f"{first}\n".encode())
        replace_file(self.folder.header, f"{json.dumps(header, indent=2)}\n".encode())
        replace_file(self.folder.path / "sweep.yaml", to_yaml(sweep.source).encode())

    def _drop_torn_record(self) -> bool:
        size = end = self._log.seek(0, os.SEEK_END)
        while end:
            start = self._log.seek(max(0, end - 65536))
            newline = self._log.read(end - start).rfind(b"\n")
            end = start + newline + 1
            if newline >= 0:
                break
        self._log.truncate(end)
        return end < size

    @contextlib.contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            cause = "the disk is full" if full else error.strerror
            raise TunerError(
                f"Cannot write to {self.folder}: {cause}. All that was recorded is safe. "
                f"{'Make room' if full else 'Mend that'}, then run `tuner resume {self.folder}`."
            ) from None


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    return value
