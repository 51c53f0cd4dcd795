"""Transitions, their means A, b and C, and the dataset that learners are given."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.errors import DataError

Floats = NDArray[np.float64]

Progress = Callable[[int], None]
"""Told how many more transitions have been generated."""

RIDGE = 1e-5
"""A singular C is inverted as C + RIDGE·I, as in Peng's code."""

BLOCK_VALUES = 1 << 21
"""How many numbers a temporary array may hold, so that nothing needs n×d memory."""

_DENSE_STATES = 1_024

_log = logging.getLogger("trainables")


def blocks(rows: int, width: int) -> list[slice]:
    """`range(rows)` in pieces that are small enough to copy."""
    step = max(1, BLOCK_VALUES // max(1, width))
    return [slice(start, min(start + step, rows)) for start in range(0, rows, step)]


@dataclass(frozen=True)
class Transitions:
    """Transitions in recorded order: φ = features[states[t]], φ' = features[next_states[t]]."""

    features: Floats
    """States × d, C-contiguous."""
    states: NDArray[np.int32]
    next_states: NDArray[np.int32]
    """After a terminated transition, an all-zero row."""
    rewards: Floats
    restarts: NDArray[np.bool_]
    """Traces reset before this transition. True for the first."""

    def __len__(self) -> int:
        return len(self.rewards)

    def __getitem__(self, part: slice | NDArray[np.bool_]) -> "Transitions":
        """Some of the transitions, over the same feature table."""
        columns = (self.states, self.next_states, self.rewards, self.restarts)
        return Transitions(self.features, *(column[part] for column in columns))  # type: ignore[arg-type]

    def means(self, gamma: float) -> tuple[Floats, Floats, Floats]:
        """A, b and C: the means of φ(φ − γφ')ᵀ, rφ and φφᵀ."""
        crossed, b, C = self._products
        with np.errstate(all="ignore"):
            return C - gamma * crossed, b, C

    @cached_property
    def _products(self) -> tuple[Floats, Floats, Floats]:
        """The means of φφ'ᵀ, rφ and φφᵀ, summed by state, not by transition."""
        size, d = self.features.shape
        visits = np.bincount(self.states, minlength=size)
        earned = np.bincount(self.states, self.rewards, minlength=size)
        pairs = self._pair_counts()
        visited = np.flatnonzero(visits)
        crossed, b, C = np.zeros((d, d)), np.zeros(d), np.zeros((d, d))
        with np.errstate(all="ignore"):
            for block in blocks(len(visited), d):
                rows = visited[block]
                phi = self.features[rows]
                crossed += phi.T @ (pairs[rows] @ self.features)
                b += earned[rows] @ phi
                phi *= np.sqrt(visits[rows])[:, None]
                C += phi.T @ phi
            return crossed / len(self), b / len(self), C / len(self)

    def _pair_counts(self) -> Any:
        """How often each state led to each other."""
        size = len(self.features)
        if size <= _DENSE_STATES:  # spares the default dataset the import of SciPy
            codes = self.states * size + self.next_states
            return np.bincount(codes, minlength=size * size).reshape(size, size).astype(float)
        from scipy.sparse import csr_array

        return csr_array((np.ones(len(self)), (self.states, self.next_states)), (size, size))


@dataclass(frozen=True)
class Moments:
    """The means of some transitions, and the error that they define."""

    A: Floats
    b: Floats
    C: Floats
    C_inv: Floats = field(init=False)
    """C⁻¹, or (C + RIDGE·I)⁻¹ if C is singular."""
    rank: int = field(init=False)
    """Of C."""
    _whitened_A: Floats = field(init=False, repr=False)
    _whitened_b: Floats = field(init=False, repr=False)

    def __post_init__(self) -> None:
        # With WᵀW = C⁻¹, mspbe = ½‖WAθ − Wb‖²: one product, and a sum of squares is never negative.
        values, vectors = np.linalg.eigh(self.C)
        noise = values[-1] * len(values) * np.finfo(float).eps
        rank = int(np.sum(values > noise))
        if rank < len(values):
            values = np.maximum(values, 0) + max(RIDGE, noise)
        W = (vectors / np.sqrt(values)).T
        derived = {
            "C_inv": W.T @ W,
            "rank": rank,
            "_whitened_A": W @ self.A,
            "_whitened_b": W @ self.b,
        }
        for name, value in derived.items():
            object.__setattr__(self, name, value)

    @property
    def singular(self) -> bool:
        return self.rank < len(self.b)

    def mspbe(self, thetas: Floats) -> Floats:
        """½ (Aθ − b)ᵀ C⁻¹ (Aθ − b) for each row θ; inf or NaN for one that has diverged."""
        with np.errstate(all="ignore"):
            residuals = thetas @ self._whitened_A.T - self._whitened_b
            errors: Floats = 0.5 * np.einsum("...i,...i->...", residuals, residuals)
        return errors

    def closed_form(self) -> Floats:
        """LSTD: the θ of least mspbe, and the shortest if there are several."""
        return np.linalg.lstsq(self._whitened_A, self._whitened_b)[0].astype(float)


@dataclass(frozen=True)
class Recording:
    """What a generator makes and a file holds. Both parts index one feature table."""

    train: Transitions
    gamma: float
    held_out: Transitions | None = None
    theta0: Floats | None = None
    omega0: Floats | None = None
    actions: NDArray[np.int16] | None = None
    """Of `train`, then of `held_out`. No learner needs them, but the folder layouts hold them."""


@dataclass(frozen=True)
class Dataset:
    """What every policy-evaluation learner is given."""

    train: Transitions
    gamma: float
    moments: Moments
    validation: Moments | None = None
    theta0: Floats | None = None
    omega0: Floats | None = None
    floors: dict[str, float] = field(default_factory=dict)
    unavailable: dict[str, str] = field(default_factory=dict)
    validation_transitions: int = 0

    @classmethod
    def of(cls, recording: Recording, source: str = "the data") -> "Dataset":
        """`recording` with its moments. `source` names it in messages."""
        moments = _moments(recording.train, recording.gamma, source, "C")
        validation, unavailable = None, {}
        if recording.held_out is None:
            unavailable["val_mspbe"] = (
                "no transitions are held out. Set data.validation_transitions for a generator, "
                "or data.validation_fraction for a file."
            )
        else:
            validation = _moments(recording.held_out, recording.gamma, source, "the held-out C")
        return cls(
            recording.train,
            recording.gamma,
            moments,
            validation,
            recording.theta0,
            recording.omega0,
            {"mspbe": float(moments.mspbe(moments.closed_form()))},
            unavailable,
            len(recording.held_out or ()),
        )


def _moments(transitions: Transitions, gamma: float, source: str, name: str) -> Moments:
    means = transitions.means(gamma)
    if not all((np.abs(mean) < 1e150).all() for mean in means):
        raise DataError(f"{source}: the features or rewards are too large to square. Scale them.")
    if not means[2].max() > 1e-150:
        raise DataError(f"{source}: {name} is zero, as the features of every state are zero.")
    moments = Moments(*means)
    if moments.singular:
        _log.warning(
            f"{source}: {name} is singular (rank {moments.rank} of {len(moments.b)}), "
            f"so C + {RIDGE:g}·I is inverted in its place."
        )
    return moments
