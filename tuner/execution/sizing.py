"""How many trials go into one Tune trial."""

import math
from collections import deque
from dataclasses import dataclass, field

from tuner.config import Sweep
from tuner.search.proposer import ADAPTIVE_METHODS

# A sampler gets about this many rounds of results from each worker. With four, TPE's best is worse.
_ROUNDS = 8
_SMALLEST_ADAPTIVE = 5
# Tune spends about 25 ms on each of its trials, so short trials are packed to last this long.
_PACK_SECONDS = 0.5
_LARGEST_PACK = 128


@dataclass
class Sizer:
    sweep: Sweep
    budget: int | None
    workers: int
    kernel: int | None
    """The largest useful cohort of a learner that has cohorts. Other trials run one by one."""
    _recent: deque[float] = field(default_factory=lambda: deque(maxlen=32))

    def observe(self, seconds: float) -> None:
        self._recent.append(seconds)

    @property
    def largest(self) -> int:
        """The size that a kernel's cohorts grow to."""
        if self.budget is None:
            return self.kernel or 1
        share = self.workers * (_ROUNDS if self._adaptive else 1)
        return min(self.kernel or 1, math.ceil(self.budget / share))

    def size(self, left: float, started: int | None) -> int:
        """For the next cohort. `started` counts the trials so far; None if no sampler is asked."""
        size = self.kernel or self._pack()
        if started is not None and self._adaptive:
            # Early results teach the most, so cohorts start small.
            size = min(size, max(_SMALLEST_ADAPTIVE, started // (2 * self.workers)))
            size = min(size, math.ceil((self.budget or 10**9) / (_ROUNDS * self.workers)))
        # The last cohorts shrink so that workers end together, but each costs a pass over the data.
        least = 1 if started is None else self.largest // 2
        return max(1, math.ceil(min(size, left, max(least, left / self.workers))))

    @property
    def _adaptive(self) -> bool:
        return self.sweep.settings.method in ADAPTIVE_METHODS

    def _pack(self) -> int:
        """Timing decides this, so it must not decide which trials a lone worker runs."""
        repeatable = self.workers == 1 and self._adaptive
        if repeatable or not self._recent or self.sweep.objective.target is not None:
            return 1
        return max(1, int(min(_LARGEST_PACK, _PACK_SECONDS / max(*self._recent, 1e-6))))
