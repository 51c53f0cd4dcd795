"""Replays a sweep's log. Safe while the sweep runs, and after it died in the middle of a write."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tuner.config import Sweep
from tuner.errors import InputError
from tuner.records import Trial
from tuner.store import lock
from tuner.store.folder import FORMAT, Folder

OUTCOME_FIELDS = ("state", "values", "passes", "reason", "initial", "test", "seconds", "host")


@dataclass
class Stored:
    """All that a sweep folder says."""

    folder: Folder
    sweep: Sweep
    provenance: dict[str, Any]
    budget: int | None
    runs: dict[str, Trial] = field(default_factory=dict)
    """Trials and the runs that confirm them, by id."""
    extended_at: int = 0
    """How many trials there were when the budget was last set."""
    clock: float = 0.0
    """Seconds of search since then, over all resumes."""
    ending: dict[str, Any] | None = None
    """How the last command that ran it ended; None if it is running or was killed."""
    session: dict[str, Any] = field(default_factory=dict)
    running: bool = False
    notes: list[str] = field(default_factory=list)
    """Damage that was found and passed over."""

    @property
    def trials(self) -> list[Trial]:
        return [run for run in self.runs.values() if run.phase == "search"]

    @property
    def status(self) -> str:
        """running, finished, interrupted, broken (it stopped on an error) or dead (killed)."""
        return "running" if self.running else self.ending["status"] if self.ending else "dead"

    def check_budget(self, trials: int) -> None:
        if trials < (count := len(self.trials)):
            raise InputError(f"--trials counts all trials, and {self.folder} has {count} already.")

    def apply(self, event: dict[str, Any]) -> None:
        kind = event["event"]
        if kind == "start":
            run = Trial(event["number"], event["params"], event["seed"], event["phase"])
            self.runs[run.id] = run
        elif kind == "passes":
            run = self.runs[event["run"]]
            rows = [dict(zip(event["keys"], row, strict=True)) for row in event["rows"]]
            # A trial that starts again, or from a checkpoint, replaces what it had after that.
            run.history[event["from"] :] = rows
            run.passes = rows[-1]["pass"]
        elif kind == "end":
            run = self.runs[event["run"]]
            vars(run).update({name: event[name] for name in OUTCOME_FIELDS})
            del run.history[event["rows"] :]
            self.clock = event["clock"]
        elif kind == "budget":
            self.budget, self.extended_at, self.clock = event["trials"], len(self.trials), 0.0
            self.ending = None
        elif kind == "session":
            self.session, self.ending = event, None
        elif kind == "finish":
            self.ending = event


class Follower:
    """Reads a log that may be growing, each record once."""

    def __init__(self, folder: Folder, histories: bool = True) -> None:
        """Without `histories` it needs far less memory, and each trial's `history` is empty."""
        header = _header(folder)
        sweep = Sweep.restore(_relocated(header, folder), str(folder.log))
        self.stored = Stored(folder, sweep, header["provenance"], sweep.budget)
        self._histories = histories
        self._offset = self._lines = 0
        self._damaged: list[int] = []

    def update(self) -> list[Trial]:
        """Returns the runs that have ended since the last call."""
        stored, path, ended = self.stored, self.stored.folder.log, []
        stored.running, stored.notes = lock.is_held(stored.folder), []
        with contextlib.suppress(FileNotFoundError), path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    if not stored.running:
                        stored.notes.append(f"{path}: the last record is torn, and is ignored.")
                    break
                self._offset, self._lines = self._offset + len(line), self._lines + 1
                try:
                    if (event := self._apply(line)) and event["event"] == "end":
                        ended.append(stored.runs[event["run"]])
                except (ValueError, LookupError, TypeError, RecursionError):
                    self._damaged.append(self._lines)
        if damaged := self._damaged:
            note = f"{len(damaged)} unreadable record(s), from line {damaged[0]}, are ignored."
            stored.notes.append(f"{path}: {note}")
        return ended

    def _apply(self, line: bytes) -> dict[str, Any] | None:
        event: dict[str, Any] = json.loads(line)
        if event["event"] == "passes" and not self._histories:
            run = self.stored.runs[event["run"]]
            run.passes = event["rows"][-1][event["keys"].index("pass")]
            return None
        self.stored.apply(event)
        return event


def read(folder: Folder, *, histories: bool = True) -> Stored:
    follower = Follower(folder, histories)
    follower.update()
    return follower.stored


def _header(folder: Folder) -> dict[str, Any]:
    """The header is stored twice, so that either copy can be lost."""
    copies = []
    for path in (folder.log, folder.header):
        with contextlib.suppress(OSError, ValueError, RecursionError), path.open("rb") as file:
            copies.append(json.loads(file.readline() if path == folder.log else file.read()))
    headers = [h for h in copies if isinstance(h, dict) and isinstance(h.get("format"), int)]
    for header in headers:
        if header["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {header['format']}, and this tuner reads up to format "
                f"{FORMAT}. Upgrade tuner to open it."
            )
    for header in headers:
        if isinstance(header.get("sweep"), dict) and isinstance(header.get("provenance"), dict):
            return header
    raise InputError(f"{folder}: neither meta.json nor log.jsonl says what sweep this is.")


def _relocated(header: dict[str, Any], folder: Folder) -> dict[str, Any]:
    """The sweep file, with its folder found again if it was moved together with the sweep's."""
    source: dict[str, Any] = header["sweep"]
    if "folder" in source and not Path(source["folder"]).is_dir():
        return {**source, "folder": str((folder.path / header["way_back"]).resolve())}
    return source
