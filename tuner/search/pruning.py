"""Early termination: at each rung, a trial is compared with all that reached that rung so far."""

import bisect
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tuner.config import Objective
from tuner.config.settings import EarlyTerminate
from tuner.records import Trial

_FEWEST_FOR_A_MEDIAN = 5
_LAST_RUNG = 10**9


@dataclass(frozen=True)
class Rule:
    """When a trial is judged, and on what. Each worker has a copy."""

    settings: EarlyTerminate
    objective: Objective

    @cached_property
    def _rungs(self) -> list[int]:
        first, last, eta = self.settings.min_iter, self.settings.max_iter, self.settings.eta
        if first:
            count = math.ceil(math.log((last or _LAST_RUNG) / first, eta) - 1e-9)
            return sorted({int(first * eta**k) for k in range(count)})
        lower = (int((last or 0) / eta**k) for k in range(1, (self.settings.s or 2) + 1))
        return sorted({rung for rung in lower if rung >= 1})

    def rung(self, passes: float) -> int | None:
        """The rung that lies at this many passes, if one does."""
        if self.settings.type == "median":
            due = passes >= (self.settings.min_iter or 1) and passes == int(passes)
        else:
            due = passes in self._rungs
        return int(passes) if due else None

    def score(self, curve: Sequence[float]) -> float:
        """Lower is better."""
        best = min if self.objective.goal == "minimize" else max
        return self.objective.loss(curve[-1] if self.settings.strict else best(curve))


class Board:
    """The scores at each rung. One serves a whole sweep. Diverged trials never get here."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._scores: dict[int, dict[int, float]] = defaultdict(dict)
        self._sorted: dict[int, list[float]] = defaultdict(list)
        self._stopped: Counter[int] = Counter()

    def judge(self, rung: int, scores: Mapping[int, float]) -> list[int]:
        """Add the scores of these trials, and return the numbers of those that must stop."""
        for number, score in scores.items():
            self._add(rung, number, score)
        field = self._sorted[rung]
        if self.rule.settings.type == "hyperband":
            places = math.ceil(len(field) / self.rule.settings.eta)
        else:
            # Trials stopped earlier count as worse, or every pass would halve the survivors.
            size = len(field) + sum(n for at, n in self._stopped.items() if at < rung)
            places = size if size < _FEWEST_FOR_A_MEDIAN else math.ceil(size / 2)
        stops = [n for n, score in scores.items() if bisect.bisect_left(field, score) >= places]
        if stops:
            self._stopped[rung] += len(stops)
        return stops

    def replay(self, trials: Iterable[Trial]) -> None:
        """Add the scores that these trials had in an earlier run of the sweep."""
        for trial in trials:
            curve = []
            for row in trial.history:
                if row["pass"] > 0 and (value := row.get(self.rule.objective.name)) is not None:
                    curve.append(value)
                    if rung := self.rule.rung(row["pass"]):
                        self._add(rung, trial.number, self.rule.score(curve))
            if trial.state == "pruned":
                self._stopped[int(trial.passes)] += 1

    def _add(self, rung: int, number: int, score: float) -> None:
        if number in self._scores[rung]:  # the trial is being tried again
            self._sorted[rung].remove(self._scores[rung][number])
        self._scores[rung][number] = score
        bisect.insort(self._sorted[rung], score)
