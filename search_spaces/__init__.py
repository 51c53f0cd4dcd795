"""A ready sweep file for each built-in, and its search space for a stock `tune.Tuner`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution


def get(name: str) -> "dict[str, BaseDistribution]":
    """The parameters of the shipped file `name`, as `OptunaSearch(space=...)` takes them."""
    from tuner.config import load, shipped_files
    from tuner.search.distributions import plain_distributions

    files = shipped_files()
    if name not in files:
        raise ValueError(f"No shipped sweep is called {name}. Choose from: {', '.join(files)}.")
    return plain_distributions(load(files[name]).space)
