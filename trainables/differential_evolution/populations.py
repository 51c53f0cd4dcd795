"""Runs of differential evolution as environments: a step is one generation."""

import time
from collections.abc import Sequence

import numpy as np

from trainables.differential_evolution import operators
from trainables.differential_evolution.operators import Array
from trainables.differential_evolution.problems import Costs, Problem
from trainables.differential_evolution.streams import Streams
from trainables.ppo.environments import Outcome

SOLVED = 1e-8


def scientific(costs: Array) -> tuple[Array, Array]:
    """m and e such that y = m·10^e with e = ⌊log₁₀|y|⌋ + 1; both are 0 for zero."""
    exponents = np.floor(np.log10(np.abs(np.where(costs == 0, 0.1, costs)))) + 1
    return costs / 10.0**exponents, exponents


def log_cost(costs: Array) -> Array:
    return np.asarray(np.log10(costs.clip(min=SOLVED)))


class Populations:
    """One population for each of `problems`, which have one dimension.

    Each of `rngs` serves an equal block of them, which belongs to one member of the cohort.

    An individual's action is (mutation, crossover, F, p, F₂, CR, p_c). The reward is the fall of
    the best cost as a share of the first best cost, or with `log_reward` in decades.
    """

    def __init__(
        self,
        problems: Sequence[Problem],
        upperbound: float,
        size: int,
        budget: int,
        rngs: Sequence[np.random.Generator],
        log_reward: bool = False,
    ) -> None:
        count = len(problems)
        self.live = np.ones(count, bool)
        self.evaluations = np.zeros(count, np.int64)
        self.seconds_evaluating = 0.0
        self._costs_of = Costs(problems, upperbound)
        self._size = size
        self._budget = budget
        self._rng = Streams(rngs)
        self._log_reward = log_reward
        self.points = self._rng.random((count, size, problems[0].dimension))
        self.costs = self._evaluate(self.points)
        self.archive = np.zeros_like(self.points)
        self.archived = np.zeros(count, np.int64)
        self._first_best = self.best

    @property
    def best(self) -> Array:
        return np.asarray(self.costs.min(1))

    @property
    def returns(self) -> Array:
        """The fall of the best cost so far, as a share of the first best cost."""
        return np.asarray((self._first_best - self.best) / self._first_best.clip(min=SOLVED))

    def observe(self) -> Array:
        """For each individual: its D coordinates, m, e/32, and the share of the budget used."""
        mantissas, exponents = scientific(self.costs)
        used = np.broadcast_to(self.evaluations[:, None] / self._budget, self.costs.shape)
        return np.dstack([self.points, mantissas, exponents / 32, used])

    def step(self, actions: Array) -> Outcome:
        self._rng.drawing = self.live.reshape(len(self._rng.drawing), -1).any(1)
        before = self._progress()
        trials = self._trials(actions)
        costs = self._evaluate(trials)
        better = costs < self.costs
        self._archive(better)
        self.points = np.where(better[..., None], trials, self.points)
        self.costs = np.where(better, costs, self.costs)
        self.live &= (self.best > SOLVED) & (self.evaluations + self._size <= self._budget)
        return Outcome(self._progress() - before, ~self.live)

    def _progress(self) -> Array:
        return -log_cost(self.best) if self._log_reward else self.returns

    def _trials(self, actions: Array) -> Array:
        points, costs, rng = self.points, self.costs, self._rng
        mutation, crossover = np.moveaxis(actions[..., :2].astype(int), -1, 0)
        f, p, f2, cr, p_c = np.moveaxis(actions[..., 2:].clip(0, 1).astype(float), -1, 0)
        donors = operators.draw_donors(points, costs, self.archive, self.archived, p, rng)
        mutants = operators.repair(operators.mutate(mutation, donors, f, f2), points)
        elite = operators.among_the_best(points, costs, p_c, rng)
        return operators.cross(crossover, points, elite, mutants, cr, rng)

    def _evaluate(self, points: Array) -> Array:
        began = time.perf_counter()
        costs = self._costs_of(points, self.live)
        self.seconds_evaluating += time.perf_counter() - began
        self.evaluations += self._size * self.live
        return costs

    def _archive(self, replaced: Array) -> None:
        """Replaced parents fill the free rows, and then overwrite random ones."""
        rows = self.archived[:, None] + replaced.cumsum(1) - 1
        rows = np.where(rows < self._size, rows, self._rng.integers(self._size, size=rows.shape))
        self.archive[replaced.nonzero()[0], rows[replaced]] = self.points[replaced]
        self.archived = np.minimum(self._size, self.archived + replaced.sum(1))
