"""The prior of the Gaussian process over configurations and rungs, and how it is fitted.

A score is the sum of four parts:

- a smooth function of the configuration: an effect of each parameter alone, plus a Matérn-3/2
  term for their interactions. Both weigh the parameters by the same relevances;
- what is peculiar to the configuration;
- what is peculiar to the seed;
- noise at that one rung.

The first three drift from rung to rung as Ornstein-Uhlenbeck processes, and the fitted distances
between the rungs say how well early values predict late ones. No library has this kernel, and
writing its gradient out makes a fit take milliseconds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from tuner.search.auto.encoding import Floats, Indices

OFFSET_VARIANCE = 0.3
RUNG_OFFSET_VARIANCE = 0.1


class _Prior(NamedTuple):
    """A log-normal prior, with bounds in standard deviations."""

    median: float
    deviation: float
    low: float = -4
    high: float = 4


# The tight bounds keep a search that has gathered in one place from growing sure of all others.
_PRIORS = {
    "main_effects": _Prior(0.35, 1.0, low=-0.8),
    "interactions": _Prior(0.35, 1.0, low=-0.8),
    "roughness": _Prior(1.0, 1.0, high=2),
    "configuration": _Prior(0.1, 1.5, low=-0.5),
    "seed": _Prior(0.1, 1.5),
    "noise": _Prior(0.02, 1.5),
    "drift": _Prior(0.22, 0.9, low=-0.5),
    "own_drift": _Prior(2.0, 0.7),
}
_GAP, _SCALE, _RELEVANCE = _Prior(1, 0.6), _Prior(1, 0.3), _Prior(1, 1.3)
_IMPORTED_GAP = _Prior(1, 1.5)
_WAVES = np.arange(1.0, 7.0)
_WAVE_WEIGHTS = np.append(1.3 * 2**-1.2, _WAVES[1:] ** -1.2)
_WAVE_WEIGHTS *= np.sqrt(2 / (_WAVE_WEIGHTS**2).sum())
_GUESS_WIDTH = 0.3


class Features(NamedTuple):
    effects: Floats
    """Basis functions of single parameters."""
    coordinates: Floats
    """Two random points are about 1 apart in each parameter."""
    expected: Floats
    """For each parameter, the score that is expected before any trial."""


class FeatureMap:
    def __init__(self, choices: Indices, guess: Floats, trust: Floats) -> None:
        """Before any trial, scores are expected to be lower by `trust` near the point `guess`."""
        self.size = len(choices)
        self._choices, self._guess, self._trust = choices, guess, trust
        self._ordered, unordered = np.flatnonzero(choices == 0), np.flatnonzero(choices)
        self._owners = np.repeat(unordered, choices[unordered])
        self._labels = np.concatenate([[], *(np.arange(count) for count in choices[unordered])])
        self.effect_owners = np.append(np.repeat(self._ordered, len(_WAVES)), self._owners)
        self.coordinate_owners = np.append(self._ordered, self._owners)

    def __call__(self, points: Floats) -> Features:
        positions, picks = points[:, self._ordered], points[:, self._owners]
        waves = np.cos(positions[:, :, None] * _WAVES * np.pi) * _WAVE_WEIGHTS
        chosen = np.where(np.isnan(picks), np.nan, picks == self._labels)
        chosen = np.nan_to_num(chosen - 1 / self._choices[self._owners])
        waves = np.nan_to_num(waves).reshape(len(points), len(self._ordered) * len(_WAVES))
        apart = np.where(self._choices, 0.4 * (points != self._guess), points - self._guess)
        nearness = np.exp(-0.5 * (apart / _GUESS_WIDTH) ** 2)
        return Features(
            np.hstack([waves, 0.9 * chosen]),
            np.hstack([2.45 * np.nan_to_num(positions - 0.5), 0.6 * chosen]),
            np.nan_to_num(self._trust * (0.65 - nearness)),
        )


@dataclass(frozen=True)
class Table:
    """The scores that the model learns from, with a row for each run and a column for each rung."""

    points: Floats
    configurations: Indices
    """For each row, the first row that has the same configuration."""
    scores: Floats
    """NaN where there is none. A column after `final` has the trials of earlier searches."""
    rungs: Floats

    @property
    def final(self) -> int:
        return len(self.rungs) - 1


class Kernel:
    """The covariances for one vector of hyperparameters, given in prior standard deviations."""

    def __init__(self, features: FeatureMap, table: Table, vector: Floats) -> None:
        self.features, columns = features, table.scores.shape[1]
        medians, deviations = np.array(priors(features, table))[:, :2].T
        values = medians * np.exp(deviations * vector)
        named, gaps, scales, relevance = np.split(
            values, np.cumsum([len(_PRIORS), columns - 1, columns])
        )
        self.main_effects, self.interactions, self.roughness = named[:3]
        self.configuration, self.seed, self.noise, drift, self.own_drift = named[3:]
        self.relevance: Floats = relevance / relevance.sum()
        self.gaps = drift * gaps * np.append(np.diff(np.log(table.rungs)), 1)[: columns - 1]
        places = np.append(0, np.cumsum(self.gaps))
        self.distances = np.abs(places[:, None] - places)
        self.shared: Floats = np.exp(-self.distances) * np.outer(scales, scales)
        """How the smooth function at each rung goes with that at each other."""
        self.own: Floats = np.exp(-self.distances * self.own_drift) * np.outer(scales, scales)
        """The same for what is peculiar to a configuration or a seed."""
        self.offsets: Floats = OFFSET_VARIANCE + RUNG_OFFSET_VARIANCE * np.eye(columns)

    def weigh(self, plain: Features) -> Features:
        by_effect = self.main_effects * self.relevance[self.features.effect_owners]
        by_coordinate = self.roughness * self.relevance[self.features.coordinate_owners]
        return Features(
            plain.effects * np.sqrt(by_effect),
            plain.coordinates * np.sqrt(by_coordinate),
            plain.expected * self.relevance,
        )

    def between(self, one: Features, other: Features) -> Floats:
        """Return the covariance of the smooth function, for features that have been weighed."""
        r = np.sqrt(3 * squared_distances(one.coordinates, other.coordinates))
        return np.asarray(one.effects @ other.effects.T + self.interactions * (1 + r) * np.exp(-r))


class Likelihood:
    """The table's scores as one Gaussian vector."""

    def __init__(self, features: FeatureMap, table: Table) -> None:
        self._features, self._table, self._plain = features, table, features(table.points)
        self.rows, self.columns = np.nonzero(~np.isnan(table.scores))
        own = table.configurations[self.rows]
        self._same_configuration = own[:, None] == own
        self._same_run = self.rows[:, None] == self.rows
        self._pairs = np.ix_(self.columns, self.columns)

    def factor(self, vector: Floats) -> None:
        """Set `kernel`, `weighed`, the Cholesky factor `lower`, and the `weights` of the scores."""
        self.kernel = kernel = Kernel(self._features, self._table, vector)
        self.weighed = kernel.weigh(self._plain)
        self._between = kernel.between(self.weighed, self.weighed)
        self._shared, self._own = kernel.shared[self._pairs], kernel.own[self._pairs]
        self._smooth = self._between[np.ix_(self.rows, self.rows)] * self._shared
        peculiar = kernel.configuration * self._same_configuration + kernel.seed * self._same_run
        self._peculiar = peculiar * self._own
        covariance = self._smooth + self._peculiar + kernel.offsets[self._pairs]
        covariance[np.diag_indices_from(covariance)] += kernel.noise + 1e-6
        self.lower: Floats = lapack.dpotrf(covariance, lower=True, clean=True)[0]
        expected = self.weighed.expected.sum(axis=1)[self.rows]
        self._residuals = self._table.scores[self.rows, self.columns] - expected
        self.weights: Floats = self._residuals
        if self.rows.size:  # LAPACK refuses an empty matrix.
            self.weights = lapack.dpotrs(self.lower, self._residuals, lower=True)[0]

    def fit(self, start: Floats, iterations: int) -> Floats:
        """Return the most probable hyperparameters that this many iterations find."""
        bounds = [(prior.low, prior.high) for prior in priors(self._features, self._table)]
        options = {"maxiter": iterations, "ftol": 1e-4}
        return np.asarray(
            minimize(
                self.cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            ).x
        )

    def cost(self, vector: Floats) -> tuple[float, Floats]:
        """Return the negative log posterior of the hyperparameters, and its gradient."""
        self.factor(vector)
        kernel, weighed, features = self.kernel, self.weighed, self._features
        half = lapack.dpotri(self.lower, lower=True)[0]
        # Each `by_` array is the derivative of the cost by the entries of one matrix.
        by_entry = (half + np.tril(half, -1).T - np.outer(self.weights, self.weights)) / 2
        of_row = np.eye(len(self._between))[self.rows]
        of_column = np.eye(len(kernel.shared))[self.columns]
        by_between = of_row.T @ (by_entry * self._shared) @ of_row
        by_shared = of_column.T @ (by_entry * self._smooth) @ of_column
        by_own = of_column.T @ (by_entry * self._peculiar) @ of_column

        x = weighed.coordinates
        slope = -1.5 * kernel.interactions * np.exp(-np.sqrt(3 * squared_distances(x, x)))
        slope *= by_between
        by_coordinate = 2 * (slope.sum(axis=1) @ x**2 - (slope @ x * x).sum(axis=0))
        by_effect = (by_between @ weighed.effects * weighed.effects).sum(axis=0)
        by_relevance = (
            np.bincount(features.coordinate_owners, by_coordinate, features.size)
            + np.bincount(features.effect_owners, by_effect, features.size)
            - self.weights @ weighed.expected[self.rows]
        )
        by_distance = by_shared + kernel.own_drift * by_own
        across = [by_distance[:after, after:].sum() for after in range(1, len(by_distance))]
        by_gap = -2 * kernel.gaps * across
        by_peculiar = by_entry * self._own
        by_logarithm = [
            by_effect.sum(),
            (by_between * self._between).sum() - by_effect.sum(),
            by_coordinate.sum(),
            kernel.configuration * by_peculiar[self._same_configuration].sum(),
            kernel.seed * by_peculiar[self._same_run].sum(),
            kernel.noise * by_entry.trace(),
            by_gap.sum(),
            -kernel.own_drift * (by_own * kernel.distances).sum(),
            *by_gap,
            *2 * (by_shared + by_own).sum(axis=1),
            *by_relevance - kernel.relevance * by_relevance.sum(),
        ]
        deviations = np.array([prior.deviation for prior in priors(features, self._table)])
        misfit = self._residuals @ self.weights / 2 + np.log(self.lower.diagonal()).sum()
        return float(misfit + vector @ vector / 2), deviations * by_logarithm + vector


def priors(features: FeatureMap, table: Table) -> list[_Prior]:
    columns = table.scores.shape[1]
    gaps = [_GAP] * table.final + [_IMPORTED_GAP] * (columns - 1 - table.final)
    return [*_PRIORS.values(), *gaps, *[_SCALE] * columns, *[_RELEVANCE] * features.size]


def squared_distances(one: Floats, other: Floats) -> Floats:
    squares = (one**2).sum(axis=1)[:, None] + (other**2).sum(axis=1)
    return np.asarray(np.maximum(squares - 2 * one @ other.T, 0))
