"""Keeps the sweep's TensorBoard folder: slow trials as they run, and the rest at the end."""

import contextlib
import logging
import math
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.observer import Observer
from tuner.records import Row, Trial
from tuner.reporting import event_files
from tuner.result import Result
from tuner.store import Stored

SLOW_SECONDS = 5.0
MOST_TRIALS = 500
"""TensorBoard crawls with more runs. A larger sweep keeps only its best `TOP_TRIALS`."""
TOP_TRIALS = 100
# The work at the end is bounded, and goes to the best trials first.
_MOST_NUMBERS = 80_000
_FEWEST_TRIALS = 10
_MOST_ROWS = 1000  # as many as TensorBoard shows of one curve


@dataclass
class _Running:
    since: float
    rows: list[Row]
    file: Path | None = None
    written: int = 0


class TensorBoard(Observer):
    """The folder is a copy of what the log holds, so any of it can be written again."""

    def __init__(self) -> None:
        self._running: dict[int, _Running] = {}
        self._whole: dict[int, int] = {}
        """The trials that were written live to their end, with their number of rows."""
        self._last_heard = time.monotonic()
        self._live = True

    def opened(self, stored: Stored) -> None:
        self._stored = stored

    def connected(self, dashboard: str | None, workers: int) -> None:
        self._last_heard = time.monotonic()

    def passes(self, run: Trial, first: int, rows: Sequence[Row]) -> None:
        if self._live and run.phase == "search":
            running = self._follow(run)
            running.rows[first:] = rows
            if first < running.written:  # it has started again
                running.file = None
            with self._harmless():
                self._catch_up(run, running)

    def ended(self, run: Trial) -> None:
        if self._live and run.phase == "search":
            running = self._follow(run)
            del self._running[run.number]
            with self._harmless():
                if file := self._catch_up(run, running):
                    _append(file, event_files.ending(run, self._stored.sweep.objectives))
                    self._whole[run.number] = running.written
            self._live &= len(self._whole) < MOST_TRIALS

    def closed(self, stored: Stored) -> None:
        self._stored = stored
        with self._harmless():
            trials = _best_first(stored)
            if len(trials) > MOST_TRIALS:
                del trials[TOP_TRIALS:]
                kept = set(map(self._folder, trials))
                for folder in set(stored.folder.tensorboard.glob("trial-*")) - kept:
                    shutil.rmtree(folder)
            numbers = 0
            for rank, trial in enumerate(trials):
                if numbers > _MOST_NUMBERS and rank >= _FEWEST_TRIALS:
                    break
                if self._whole.get(trial.number) != len(trial.history):
                    stride = math.ceil(len(trial.history) / _MOST_ROWS) or 1
                    rows = trial.history[::-stride][::-1]
                    numbers += sum(map(len, rows))
                    ending = event_files.ending(trial, stored.sweep.objectives)
                    self._begin(trial, event_files.passes(rows) + ending)

    def _follow(self, run: Trial) -> _Running:
        # Nobody says when a trial starts, but a slow one is preceded by silence.
        since, self._last_heard = self._last_heard, time.monotonic()
        if run.number not in self._running:
            resumed = self._stored.runs[run.id].history
            self._running[run.number] = _Running(since, list(resumed))
        return self._running[run.number]

    def _catch_up(self, run: Trial, running: _Running) -> Path | None:
        if time.monotonic() - running.since < SLOW_SECONDS:
            return None
        if running.file:
            _append(running.file, event_files.passes(running.rows[running.written :]))
        else:
            running.file = self._begin(run, event_files.passes(running.rows))
        running.written = len(running.rows)
        return running.file

    def _begin(self, trial: Trial, events: bytes) -> Path:
        """Replace whatever there is of `trial`. An open TensorBoard reads only newer names."""
        folder = self._folder(trial)
        folder.mkdir(parents=True, exist_ok=True)
        for older in folder.glob("events.out.tfevents.*"):
            older.unlink()
        file = folder / f"events.out.tfevents.{time.time():.6f}.tuner"
        _append(file, event_files.opening(self._stored.sweep.space.flatten(trial.params)) + events)
        return file

    def _folder(self, trial: Trial) -> Path:
        return self._stored.folder.tensorboard / f"trial-{trial.number:04d}"

    @contextlib.contextmanager
    def _harmless(self) -> Iterator[None]:
        """No sweep should end for want of a copy of its curves."""
        try:
            yield
        except Exception as error:
            if self._live:
                logging.getLogger("tuner").warning("TensorBoard files are incomplete: %s", error)
            self._live = False


def _best_first(stored: Stored) -> list[Trial]:
    unranked = [trial for trial in stored.trials if trial.state != "complete"]
    return Result(stored).ranking + sorted(unranked, key=lambda trial: -trial.passes)


def _append(file: Path, content: bytes) -> None:
    with file.open("ab") as opened:
        opened.write(content)
