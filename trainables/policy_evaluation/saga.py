"""SAGA: x ← x − σ(g_t(x) − stored g_t + the mean of the stored), then store g_t(x).

Apart from its rho terms, which are applied exactly, g_t is a multiple of u and a multiple of φ, so
the table holds two numbers a transition. The drift is −σ times the mean of the stored.
"""

import numpy as np

from trainables.policy_evaluation import sampling
from trainables.policy_evaluation.saddle import VarianceReduced


class Saga(VarianceReduced):
    arrays = ("vectors", "table")

    def prepare(self) -> None:
        super().prepare()
        self.table = self.kernels.zeros(len(self.members), self.n, 2)

    def advance(self, spent: int, count: int) -> None:
        if spent >= self.n:
            self.descend(count, weight=1 / self.n)
            return
        # The first pass fills the table.
        for part in sampling.segments(spent, count):
            self.add_to_drift(np.arange(part.start, part.stop), 1 / self.n)

    def recompute_drift(self) -> None:
        # At x = 0 and without rewards g_t is zero, so the kernel sums only what the table holds.
        self.vectors[:] = 0
        for part in sampling.segments(0, self.n):
            self.add_to_drift(np.arange(part.start, part.stop), -1 / self.n, rewarded=False)
