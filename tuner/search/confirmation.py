"""Chooses the winner on fresh seeds, and measures it on others.

Everything here is a function of the runs so far, so a resumed sweep needs no state of its own.
"""

import itertools
import math
import random
import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tuner import usercode
from tuner.config import Sweep
from tuner.records import Phase, Run, Trial, run_id
from tuner.search.ranking import ranked
from tuner.store import SweepState

NEAR_DUPLICATE = 0.05
"""Configurations are near-duplicates if no parameter differs by this share of its range."""
MAX_ROUNDS = 5


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval, from Student's t."""

    mean: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Candidate:
    trial: Trial
    runs: Sequence[Run]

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

    @property
    def seed_matters(self) -> bool:
        """False if each candidate gave one and the same curve on all its seeds."""
        candidates = (*self.candidates, self.final)
        return any(len({(r.fingerprint, r.value) for r in one.runs}) > 1 for one in candidates) or (
            all(one.lost for one in candidates)
        )

    def of(self, candidate: Candidate) -> Estimate | None:
        """Return the candidate's mean. If the seed does not matter, that has no interval."""
        if candidate.lost:
            return None
        if not self.seed_matters:
            return Estimate(candidate.values[0], None, None)
        return _estimate(candidate.values, self.log)

    @property
    def gap(self) -> Estimate | None:
        """The runner-up minus (or over) the winner, paired seed by seed."""
        pair = self.candidates[:2]
        if len(pair) < 2 or any(candidate.lost for candidate in pair) or not self.seed_matters:
            return None
        paired = zip(pair[0].values, pair[1].values, strict=True)
        return _estimate([b / a if self.log else b - a for a, b in paired], self.log)

    @property
    def distinct(self) -> bool | None:
        """Whether the runner-up can be told apart from the winner; None if there is no gap."""
        if (gap := self.gap) is None or gap.low is None or gap.high is None:
            return None
        return not gap.low <= float(self.log) <= gap.high

    def record(self) -> dict[str, Any]:
        """As `result.confirmed` in an export."""
        estimate = self.estimate
        record: dict[str, Any] = {
            "mean": estimate and estimate.mean,
            "interval": [estimate.low, estimate.high] if estimate and self.seed_matters else None,
            "scale": "log" if self.log else "linear",
            "seeds": len(self.final.runs),
            "diverged": self.final.lost,
        }
        if self.distinct is not None:
            record["runner_up"] = {"trial": self.candidates[1].trial.number, "apart": self.distinct}
        return record


def seed_advice(sweep: Sweep) -> str:
    """Say that the seeds made no difference, and how the sweep's code can be given its seed."""
    target = sweep.targets[0]
    if usercode.is_built_in(target):
        return "Every seed gave the same curve, as these settings draw nothing at random."
    if target.program or target.command:
        how = "add --seed=${seed} to `command`, or read TUNER_SEED"
    elif target.trainable:
        how = "take an argument `seed`, or use `self.seed` in a learner"
    else:
        how = "use `run.seed`"
    fixed = any(dimension.path[-1] == "seed" for dimension in sweep.space.dimensions)
    return (
        "Every seed gave the very same curve, so the seed does not reach the code, or the code "
        f"draws nothing at random. No interval or comparison is claimed. To pass the seed, {how}"
        f"{', and remove the parameter `seed`' * fixed}."
    )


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


def confirm(state: SweepState) -> tuple[Confirmation | None, list[Run]]:
    """Return the confirmation if the log holds all of it, or else the runs that it needs next."""
    sweep = state.sweep
    if not sweep.settings.confirm:
        return None, []
    first_seeds, second_seeds = fresh_seeds(sweep)

    def on(trial: Trial, phase: Phase, seeds: Sequence[int]) -> Candidate:
        ids = {seed: run_id(trial.number, phase, seed) for seed in seeds}
        runs = [
            state.runs.get(id) or Run(trial.number, trial.params, seed, phase, id=id)
            for seed, id in ids.items()
        ]
        return Candidate(trial, runs)

    def unfinished(candidates: Sequence[Candidate]) -> list[Run]:
        needed = [run for one in candidates for run in one.runs if run.state == "running"]
        return sorted(needed, key=lambda run: run.seed)  # runs on one seed can share a cohort

    distinct = distinct_leaders(state.explored, state.by_number.values())
    candidates: list[Candidate] = []
    for _ in range(MAX_ROUNDS):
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


def distinct_leaders(sweep: Sweep, trials: Iterable[Trial]) -> Iterator[Trial]:
    """Yield the complete trials, best first, without near-duplicates of a better one."""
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
