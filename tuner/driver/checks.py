"""Notices, while a sweep runs, the signs that its trials cannot be trusted or compared."""

import re
from collections.abc import Callable, Iterable, Sequence

from tuner.metrics.alignment import counters
from tuner.records import SOURCE_STEP, Row, Run, Trial
from tuner.result import Result
from tuner.store import SweepState

FIRST_FAILURES = 5
_PASSES_COMPARED = 3
_PLAIN_DIFFERENCE = 1.5


class FirstFailuresCheck:
    """Notices a cell whose first trials all fail in the same way, since the rest would too."""

    def __init__(self, state: SweepState) -> None:
        self._state = state
        self._failures: list[Trial] = []
        self._active = not any(trial.state == "complete" for trial in state.by_number.values())

    def on_ended(self, trial: Trial) -> str | None:
        """Return why the cell should be given up, once that is clear."""
        if not self._active:
            return None
        self._failures.append(trial)
        self._active = trial.state == "failed" and _kind(trial) == _kind(self._failures[0])
        if self._active and len(self._failures) == FIRST_FAILURES:
            evidence = Result(self._state).failure(self._failures[0])
            return f"The first {FIRST_FAILURES} trials all failed alike. {evidence}"
        return None


class LoggingRateCheck:
    """Warns if trials have trained for different lengths at the same pass."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._first_rows: dict[float, tuple[int, Row]] = {}
        self._warned = False

    def on_rows(self, trial: Trial, rows: Sequence[Row]) -> None:
        for row in rows:
            if self._warned or row["pass"] > _PASSES_COMPARED:
                return
            number, other = self._first_rows.setdefault(row["pass"], (trial.number, row))
            if number != trial.number and (name := _differing_counter(row, other)):
                key, self._warned = "step" if name == SOURCE_STEP else name, True
                self._warn(
                    f"Trials are not equally far at the same pass: at pass {row['pass']}, trial "
                    f"{number} logged {key} {other[name]:.12g} and trial {trial.number} "
                    f"{row[name]:.12g}. Passes are what `early_terminate` and `passes` count. To "
                    f"compare trials at equal steps, set `metric.step: {key}`."
                )


class SharedFileCheck:
    """Warns if several runs write the same file, and so overwrite each other's models."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn = warn
        self._writers: dict[str, Run] | None = {}

    def on_finished(self, run: Run, written: Iterable[str]) -> None:
        for path in written:
            if self._writers is None:
                return
            if (other := self._writers.setdefault(path, run)).number != run.number:
                self._writers = None
                self._warn(
                    f"Trials {other.number} and {run.number} both wrote {path}, so that file may "
                    "not be the winner's. Set `workdir: trial`, or write to ${trial_dir}."
                )


def _differing_counter(row: Row, other: Row) -> str | None:
    shared = [name for name in counters(row) if name in set(counters(other))]
    # Equal epochs are a fair comparison, even if different batch sizes make the steps differ.
    if epochs := [name for name in shared if "epoch" in name.lower()]:
        return next((name for name in epochs if abs(row[name] - other[name]) >= 0.25), None)
    for name in shared:
        low, high = sorted(max(one[name], 1) for one in (row, other))
        if high >= _PLAIN_DIFFERENCE * low:
            return name
    return None


def _kind(trial: Trial) -> str:
    return re.sub(r"[\d.e+-]*\d", "0", (trial.reason or "").partition("\n")[0])
