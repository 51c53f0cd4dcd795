"""Chooses the winner on fresh seeds, and measures it on others.

Everything here is a function of the runs so far, so a resumed sweep needs no state of its own.
"""

import itertools
import math
import random
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tuner import usercode
from tuner.config import Sweep
from tuner.records import Phase, Run, Trial, run_id
from tuner.search.ranking import ranked
from tuner.store import SweepState, task_scores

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
    """One for each seed and task, in the order of the seeds."""
    pool: Callable[[Sequence[Run]], float] | None = None
    """With `across_tasks`, this gives the value of one seed's runs."""

    @property
    def values(self) -> list[float]:
        """One for each seed on which no run diverged or failed."""
        by_seed = (list(runs) for _, runs in itertools.groupby(self.runs, lambda run: run.seed))
        whole = (runs for runs in by_seed if not any(map(is_lost, runs)))
        return [self.pool(runs) if self.pool else (runs[0].values or [])[0] for runs in whole]

    @property
    def lost(self) -> int:
        """How many of its runs diverged or failed."""
        return sum(map(is_lost, self.runs))


@dataclass(frozen=True)
class Confirmation:
    candidates: Sequence[Candidate]
    """Best first, on the first set of seeds."""
    final: Candidate
    """The winner on the second set."""
    log: bool
    """Means are geometric, and differences are ratios."""
    held_out: Sequence[Run] = ()
    """The winner on the second set of seeds, on the tasks that had no part in choosing it."""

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
        return any(differ_by_seed(one.runs) for one in candidates) or all(
            one.lost for one in candidates
        )

    def of(self, candidate: Candidate) -> Estimate | None:
        """Return the candidate's mean. If the seed does not matter, that has no interval."""
        if candidate.lost:
            return None
        if not self.seed_matters:
            return Estimate(candidate.values[0], None, None)
        return estimate_of(candidate.values, self.log)

    @property
    def gap(self) -> Estimate | None:
        """The runner-up minus (or over) the winner, paired seed by seed."""
        pair = self.candidates[:2]
        if len(pair) < 2 or any(candidate.lost for candidate in pair) or not self.seed_matters:
            return None
        paired = zip(pair[0].values, pair[1].values, strict=True)
        return estimate_of([b / a if self.log else b - a for a, b in paired], self.log)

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
            "seeds": len({run.seed for run in self.final.runs}),
            "diverged": self.final.lost,
        }
        if self.distinct is not None:
            record["runner_up"] = {"trial": self.candidates[1].trial.number, "apart": self.distinct}
        return record


def is_lost(run: Run) -> bool:
    return run.state != "complete" or not run.values


def differ_by_seed(runs: Sequence[Run]) -> bool:
    """Say whether two of these runs gave different curves on one task."""
    return len({(r.task, r.fingerprint, r.value) for r in runs}) > len({r.task for r in runs})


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
    across = sweep.settings.across_tasks

    def pool(runs: Sequence[Run]) -> float:
        scores = task_scores.task_scores(runs, state.scales)
        return task_scores.as_value(task_scores.pooled(scores, across), sweep.objective)

    def on(trial: Trial, phase: Phase, seeds: Sequence[int], *, holdout: bool = False) -> Candidate:
        runs = []
        for seed, (at, task) in itertools.product(seeds, enumerate(sweep.tasks)):
            if task.holdout == holdout:
                id = run_id(trial.number, phase, seed, task=at)
                new = Run(trial.number, trial.params, seed, phase, id=id, task=task.name)
                runs.append(state.runs.get(id, new))
        return Candidate(trial, runs, pool if across else None)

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
    held_out = on(final.trial, "final", second_seeds, holdout=True)
    if needed := unfinished([final, held_out]):
        return None, needed
    log = log and all(v > 0 for v in final.values)
    return Confirmation(candidates, final, log, held_out.runs), []


def distinct_leaders(sweep: Sweep, trials: Iterable[Trial]) -> Iterator[Trial]:
    """Yield the complete trials, best first, without near-duplicates of a better one."""
    chosen: list[Trial] = []
    for trial in ranked(sweep.objectives, trials):
        if all(sweep.space.distance(trial.params, c.params) >= NEAR_DUPLICATE for c in chosen):
            chosen.append(trial)
            yield trial


def estimate_of(values: Sequence[float], log: bool) -> Estimate:
    """mean ± t(0.975, n − 1) · s / √n, of the logarithms if `log`."""
    from scipy.special import stdtrit

    points = [math.log(value) for value in values] if log else values
    mean, count = statistics.fmean(points), len(points)
    margin = float(stdtrit(count - 1, 0.975)) * statistics.stdev(points) / math.sqrt(count)
    ends = (mean, mean - margin, mean + margin)
    return Estimate(*(math.exp(min(end, 700)) if log else end for end in ends))
