"""What the algorithms need of a device: its arrays, and two kernels that take O(d) a step."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from trainables.policy_evaluation.data.dataset import Floats
from trainables.policy_evaluation.sampling import Samples

Array = Any
"""float64 on the device: a NumPy array or a tensor, used only in ways that both allow."""

Compiler = Callable[[Callable[..., Any]], Any]


class Kernels(ABC):
    """Both kernels change their arrays in place, which hold one entry for each member.

    `vectors` is members × 4 × `width`: θ, ω and two more. Below, u = φ − γφ'.
    """

    width: int
    """d or a little more. What lies beyond d is zero."""

    @abstractmethod
    def zeros(self, *shape: int) -> Array: ...

    @abstractmethod
    def put(self, array: Floats) -> Array:
        """`array` on the device, to be read only."""

    @abstractmethod
    def fetch(self, array: Array) -> Floats:
        """`array` for NumPy, to be read only, and before the next kernel runs."""

    @abstractmethod
    def saddle(
        self,
        samples: Samples,
        vectors: Array,
        settings: Array,
        table: Array,
        moving: bool,
        weight: float,
    ) -> None:
        """Saddle-point steps, each with a drift added: `vectors` holds θ, ω, drift_θ and drift_ω.

        `settings` holds σ_θ, σ_ω, rho, rho_omega and rho_ac. For each sample, a = φᵀω and
        e = r − uᵀθ − a. If `table` (members × n × 2, or × 0 × 2) is not empty, the sample's two
        stored numbers are subtracted from a and e, and replaced. Then, all at once:

            θ += σ_θ(a·u − rho·θ + rho_ac·ω) + drift_θ                   if `moving`
            ω += σ_ω(e·φ − rho_ac·θ − (rho_ac + rho_omega)ω) + drift_ω   if `moving`
            drift_θ += weight·σ_θ·a·u
            drift_ω += weight·σ_ω·e·φ
        """

    @abstractmethod
    def traces(
        self,
        samples: Samples,
        vectors: Array,
        settings: Array,
        follow_on: Array,
        corrected: bool,
        emphatic: bool,
    ) -> None:
        """TD(λ) steps; TDC's if `corrected`, or else ETD's if `emphatic`. td.py has the formulas.

        `vectors` holds θ, ω and the trace, `settings` σ_θ, σ_ω and λ, and `follow_on` F.
        """
