"""The samplers and schedulers that a sweep file can name. A new one needs one line here.

Each is given by its import path, so that a sweep loads only the libraries that it uses.
"""

from typing import NamedTuple


class Method(NamedTuple):
    sampler: str
    learns: bool
    """Its proposals depend on earlier results, so few of them should run before it sees more."""


_OPTUNA = "tuner.search.samplers.optuna_sampler:OptunaSampler"

SAMPLERS = {
    "grid": Method("tuner.search.samplers.plain:GridSampler", learns=False),
    "random": Method("tuner.search.samplers.plain:RandomSampler", learns=False),
    "qmc": Method(_OPTUNA, learns=False),
    "tpe": Method("tuner.search.samplers.tpe:TpeSampler", learns=True),
    "gp": Method(_OPTUNA, learns=True),
    "cmaes": Method(_OPTUNA, learns=True),
    "nsga2": Method(_OPTUNA, learns=True),
}

SCHEDULERS = {
    "hyperband": "tuner.search.schedulers.hyperband:HyperbandScheduler",
    "median": "tuner.search.schedulers.median:MedianScheduler",
}
