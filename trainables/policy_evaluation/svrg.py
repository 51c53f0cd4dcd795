"""SVRG and its two variants. An epoch takes a snapshot x̃ and the mean gradient μ of B transitions
there, and then m steps x ← x − σ(g_t(x) − g_t(x̃) + μ).

g_t is affine, so g_t(x) − g_t(x̃) is g_t(x − x̃) without its reward. The kernel therefore moves
x − x̃ as it moves GTD2's x, with the drift −σμ, and a step takes one gradient.
"""

from collections.abc import Sequence

import numpy as np

from trainables.learner import State
from trainables.policy_evaluation import sampling
from trainables.policy_evaluation.kernels import Array
from trainables.policy_evaluation.saddle import VarianceReduced


class Svrg(VarianceReduced):
    arrays = ("vectors", "snapshot")
    counters = (*VarianceReduced.counters, "epoch", "into_epoch")

    def prepare(self) -> None:
        super().prepare()
        self.snapshot = self.kernels.zeros(len(self.members), 2, self.d)
        self.epoch = self.into_epoch = 0

    def batch_size(self) -> int:
        """This epoch's B."""
        return self.n

    def inner_steps(self) -> int:
        """This epoch's m."""
        return self.share(self.shared["inner_loop_multiplier"])

    def share(self, ratio: float) -> int:
        return max(1, round(ratio * self.n))

    def point(self) -> Array:
        return self.snapshot + super().point()

    def advance(self, spent: int, count: int) -> None:
        while count:
            size = self.batch_size()
            length = size + self.inner_steps()
            before, after = self.into_epoch, min(length, self.into_epoch + count)
            if before < size <= after:
                self.snapshot = self.point()
                self.recompute_drift()
            if after > size:
                self.descend(after - max(before, size), rewarded=False)
            count -= after - before
            self.epoch, self.into_epoch = self.epoch + after // length, after % length

    def load(self, states: Sequence[State]) -> None:
        super().load(states)
        with np.errstate(over="ignore"):
            length = self.batch_size() + self.inner_steps()
        if self.into_epoch >= length:  # a fork has shortened the epoch
            self.epoch, self.into_epoch = self.epoch + 1, 0

    def recompute_drift(self) -> None:
        """Set the drift to −σμ at the snapshot, and x to the snapshot."""
        size = self.batch_size()
        self.vectors[:, :2, : self.d] = self.snapshot
        self.vectors[:, 2:, : self.d] = self.mean_step(of_data=size == self.n)
        if size < self.n:
            for indices in sampling.batch(self.seed, self.n, self.epoch, size):
                self.add_to_drift(indices, 1 / size)
        self.vectors[:, :2] = 0


class BatchSvrg(Svrg):
    """B starts small and grows by a factor each epoch, up to n."""

    def batch_size(self) -> int:
        # In a long run this overflows: NumPy gives infinity where ** would raise.
        growth = np.power(self.shared["batch_svrg_increment_ratio"], self.epoch)
        return self.share(min(1.0, self.shared["batch_svrg_init_ratio"] * growth))


class Scsg(Svrg):
    """B is fixed, and m is about B."""

    def batch_size(self) -> int:
        return self.share(self.shared["scsg_batch_size_ratio"])

    def inner_steps(self) -> int:
        if self.shared["use_geometric_dist"]:
            return sampling.geometric(self.seed, self.epoch, 1 / (self.batch_size() + 1))
        return self.batch_size()
