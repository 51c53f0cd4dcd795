"""What the saddle-point methods share. With u = φ − γφ', they step along

    g_θ = rho·θ − A_tᵀω                         A_t = φuᵀ + rho_ac·I      b_t = rφ
    g_ω = A_tθ − b_t + C_tω + rho_omega·ω       C_t = φφᵀ + rho_ac·I

or along estimates of their means. x stands for θ and ω together, and σ for their step sizes.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from trainables.forks import saved_params
from trainables.learner import State
from trainables.policy_evaluation import sampling
from trainables.policy_evaluation.cohort import Evaluator
from trainables.policy_evaluation.kernels import Array
from trainables.policy_evaluation.sampling import Indices, Samples


class SaddlePoint(Evaluator):
    setting_names = ("sigma_theta", "sigma_omega", "rho", "rho_omega", "rho_ac")
    counters: ClassVar[tuple[str, ...]] = ("reports", "drawn")

    def prepare(self) -> None:
        self.drawn = 0
        self.table = self.kernels.zeros(len(self.members), 0, 2)
        moments = self.data.moments
        self._means = [self.kernels.put(mean) for mean in (moments.A, moments.b, moments.C)]

    def descend(self, count: int, weight: float = 0.0, rewarded: bool = True) -> None:
        """x ← x − σ·g_t(x) + drift, for the next `count` samples. See `Kernels.saddle`."""
        for numbers in sampling.segments(self.drawn, count):
            samples = self._samples(sampling.uniform(self.seed, self.n, numbers), rewarded)
            self.kernels.saddle(samples, self.vectors, self.settings, self.table, True, weight)
        self.drawn += count

    def add_to_drift(self, indices: Indices, weight: float, rewarded: bool = True) -> None:
        """drift ← drift − weight·σ·Σ g_t(x) over these transitions, without the rho terms."""
        samples = self._samples(indices, rewarded)
        self.kernels.saddle(samples, self.vectors, self.settings, self.table, False, weight)

    def mean_step(self, of_data: bool = True) -> Array:
        """−σ·(the mean of g_t(x)) in O(d²), or only its rho terms: members × 2 × d."""
        theta, omega = self.vectors[:, 0, : self.d], self.vectors[:, 1, : self.d]
        rho, rho_omega, rho_ac = self.settings.T[2:, :, None]
        step = self.kernels.zeros(len(self.members), 2, self.d)
        step[:, 0] = rho_ac * omega - rho * theta
        step[:, 1] = -rho_ac * theta - (rho_ac + rho_omega) * omega
        if of_data:
            A, b, C = self._means
            step[:, 0] += omega @ A
            step[:, 1] += b - theta @ A.T - omega @ C
        return self.settings[:, :2, None] * step

    def _samples(self, indices: Indices, rewarded: bool) -> Samples:
        samples = Samples.of(self.data.train, indices)
        if not rewarded:
            samples.rewards[:] = 0
        return samples


class VarianceReduced(SaddlePoint):
    """A method with a drift. The drift holds the step sizes, so a fork must compute it again."""

    @abstractmethod
    def recompute_drift(self) -> None:
        """Set the drift from the rest of the state. It may overwrite that rest."""

    def load(self, states: Sequence[State]) -> None:
        super().load(states)
        pairs = enumerate(zip(states, self.members, strict=True))
        forked = [at for at, (state, own) in pairs if saved_params(state, own) != own]
        if forked:
            with np.errstate(all="ignore"):
                self.recompute_drift()
            drift = self.vectors[forked, 2:]
            self.load_arrays(states)
            self.vectors[forked, 2:] = drift
