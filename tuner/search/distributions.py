"""Describes a search space to Optuna."""

import contextlib
import warnings
from collections.abc import Iterator

import optuna
from optuna import distributions

from tuner.config import Space
from tuner.config.domains import Axis, Choices, Interval, Labels


def distribution(axis: Axis) -> distributions.BaseDistribution:
    if isinstance(axis, Labels):
        return distributions.CategoricalDistribution(axis.labels)
    high = axis.nearest(axis.high)
    if axis.integer:
        return distributions.IntDistribution(
            int(axis.low), int(high), axis.log, int(axis.step or 1)
        )
    return distributions.FloatDistribution(axis.low, high, axis.log, axis.step)


def plain_distributions(space: Space) -> dict[str, distributions.BaseDistribution]:
    """A distribution for each parameter, for a space simple enough to need nothing else."""
    plain: dict[str, distributions.BaseDistribution] = {}
    for dimension in space.dimensions:
        domain = dimension.domain
        if isinstance(domain, Choices) and not dimension.when:
            plain[dimension.name] = distributions.CategoricalDistribution(domain.values)
        elif isinstance(domain, Interval) and not (dimension.when or domain.q or domain.or_zero):
            plain[dimension.name] = distribution(domain.range)
        else:
            raise ValueError(f"One Optuna distribution cannot describe {dimension.name}.")
    return plain


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Optuna logs each study, and warns of experimental features and of infinite values."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
