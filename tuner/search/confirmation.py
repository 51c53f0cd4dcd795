"""Chooses the winner on fresh seeds, and measures it on others.

Everything here is a function of the runs so far, so a resumed sweep needs no state of its own.
"""

import itertools
import math
import random
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tuner.config import Sweep
from tuner.records import Phase, Trial, run_id
from tuner.search.ranking import ranked

NEAR_DUPLICATE = 0.05
"""Configurations are near-duplicates if no parameter differs by this share of its range."""
MOST_ROUNDS = 5


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval, from Student's t."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Candidate:
    trial: Trial
    runs: Sequence[Trial]

    @property
    def values(self) -> list[float]:
        return [run.values[0] for run in self.runs if run.state == "complete" and run.values]

    @property
    def lost(self) -> int:
        """How many of its runs diverged or failed."""
        return len(self.runs) - len(self.values)


@dataclass(frozen=True)
class Confirmation:
    candidates: Sequence[Candidate]
    """Best first, on the first set of seeds."""
    final: Candidate
    """The winner on the second set."""
    log: bool
    """Means are geometric, and differences are ratios."""

    @property
    def winner(self) -> Trial:
        return self.final.trial

    @property
    def estimate(self) -> Estimate | None:
        """The figure to report. A mean of the survivors would mislead, so a lost run gives None."""
        return self.of(self.final)

    def of(self, candidate: Candidate) -> Estimate | None:
        return None if candidate.lost else _estimate(candidate.values, self.log)

    @property
    def gap(self) -> Estimate | None:
        """The runner-up minus (or over) the winner, paired seed by seed."""
        pair = self.candidates[:2]
        if len(pair) < 2 or any(candidate.lost for candidate in pair):
            return None
        paired = zip(pair[0].values, pair[1].values, strict=True)
        return _estimate([b / a if self.log else b - a for a, b in paired], self.log)

    @property
    def distinct(self) -> bool | None:
        """Whether the runner-up can be told apart from the winner; None if there is no gap."""
        return None if (gap := self.gap) is None else not gap.low <= float(self.log) <= gap.high

    def record(self) -> dict[str, Any]:
        """As `result.confirmed` in an export."""
        estimate = self.estimate
        record: dict[str, Any] = {
            "mean": estimate and estimate.mean,
            "interval": estimate and [estimate.low, estimate.high],
            "scale": "log" if self.log else "linear",
            "seeds": len(self.final.runs),
            "diverged": self.final.lost,
        }
        if self.distinct is not None:
            record["runner_up"] = {"trial": self.candidates[1].trial.number, "apart": self.distinct}
        return record


def fresh_seeds(sweep: Sweep) -> tuple[list[int], list[int]]:
    """The seeds that choose the winner, and those that measure it. The search used none of them."""
    settings = sweep.settings
    count = settings.confirm.seeds if settings.confirm else 0
    rng = random.Random(f"confirm/{settings.seed}")
    seeds: list[int] = []
    while len(seeds) < 2 * count:
        seed = int(rng.random() * 2**31)  # `random` alone is the same in every Python version
        if seed not in seeds and not 0 <= seed - settings.seed < settings.seeds:
            seeds.append(seed)
    return seeds[:count], seeds[count:]


def confirm(sweep: Sweep, runs: Mapping[str, Trial]) -> tuple[Confirmation | None, list[Trial]]:
    """The confirmation if `runs` hold all of it, or else the runs that it needs next."""
    if not sweep.settings.confirm:
        return None, []
    first_seeds, second_seeds = fresh_seeds(sweep)

    def on(trial: Trial, phase: Phase, seeds: Sequence[int]) -> Candidate:
        return Candidate(
            trial,
            [
                runs.get(run_id(trial.number, phase, seed))
                or Trial(trial.number, trial.params, seed, phase)
                for seed in seeds
            ],
        )

    def unfinished(candidates: Sequence[Candidate]) -> list[Trial]:
        needed = [run for one in candidates for run in one.runs if run.state == "running"]
        return sorted(needed, key=lambda run: run.seed)  # runs on one seed can share a cohort

    distinct = _distinct(sweep, [run for run in runs.values() if run.phase == "search"])
    candidates: list[Candidate] = []
    for _ in range(MOST_ROUNDS):
        trials = itertools.islice(distinct, sweep.settings.confirm.top)
        candidates += [on(trial, "confirm", first_seeds) for trial in trials]
        if needed := unfinished(candidates):
            return None, needed
        if any(not candidate.lost for candidate in candidates):
            break
    if not candidates:
        return None, []

    log = sweep.objective.log and all(v > 0 for one in candidates for v in one.values)

    def rank(candidate: Candidate) -> tuple[int, float]:
        average = statistics.geometric_mean if log else statistics.fmean
        return candidate.lost, sweep.objective.loss(average(candidate.values or [1]))

    candidates.sort(key=rank)
    final = on(candidates[0].trial, "final", second_seeds)
    if needed := unfinished([final]):
        return None, needed
    return Confirmation(candidates, final, log and all(v > 0 for v in final.values)), []


def _distinct(sweep: Sweep, trials: Sequence[Trial]) -> Iterator[Trial]:
    chosen: list[Trial] = []
    for trial in ranked(sweep.objectives, trials):
        if all(sweep.space.distance(trial.params, c.params) >= NEAR_DUPLICATE for c in chosen):
            chosen.append(trial)
            yield trial


def _estimate(values: Sequence[float], log: bool) -> Estimate:
    """mean ± t(0.975, n − 1) · s / √n, of the logarithms if `log`."""
    from scipy.special import stdtrit

    points = [math.log(value) for value in values] if log else values
    mean, count = statistics.fmean(points), len(points)
    margin = float(stdtrit(count - 1, 0.975)) * statistics.stdev(points) / math.sqrt(count)
    ends = (mean, mean - margin, mean + margin)
    return Estimate(*(math.exp(min(end, 700)) if log else end for end in ends))
