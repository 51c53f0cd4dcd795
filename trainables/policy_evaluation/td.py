"""Temporal differences with traces, in recorded order. δ = r − (φ − γφ')ᵀθ.

The trace z, and F, go back to zero where the data restarts.
"""

from typing import ClassVar

import numpy as np

from trainables.policy_evaluation import sampling
from trainables.policy_evaluation.cohort import Evaluator
from trainables.policy_evaluation.sampling import Samples


class Td(Evaluator):
    """z ← φ + γλz;  θ ← θ + σ_θ·δz"""

    setting_names = ("sigma_theta", "sigma_omega", "et_lambda")
    weight_names: ClassVar[tuple[str, ...]] = ("theta",)
    arrays = ("vectors", "follow_on")
    corrected = emphatic = False

    def prepare(self) -> None:
        self.follow_on = self.kernels.zeros(len(self.members), 1)

    def advance(self, spent: int, count: int) -> None:
        for part in sampling.segments(spent % self.n, count):
            samples = Samples.of(self.data.train, np.arange(part.start, part.stop))
            self.kernels.traces(
                samples, self.vectors, self.settings, self.follow_on, self.corrected, self.emphatic
            )


class Tdc(Td):
    """z as in TD;  θ ← θ + σ_θ(δz − γ(1 − λ)(zᵀω)φ');  ω ← ω + σ_ω(δz − (φᵀω)φ)"""

    weight_names = ("theta", "omega")
    corrected = True


class Etd(Td):
    """F ← 1 + γF;  M = λ + (1 − λ)F;  z ← Mφ + γλz;  θ ← θ + σ_θ·δz"""

    emphatic = True
