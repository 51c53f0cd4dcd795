"""The built-in algorithms, and the contract that they share with users' learners."""

from trainables.errors import DataError, Diverged, Failed, SettingError
from trainables.learner import Cohort, Learner, Metrics, Params, State
from trainables.registry import names, spec
from trainables.specs import DataSpec, Metric, Parameter, Preset, Spec

__all__ = [
    "Cohort",
    "DataError",
    "DataSpec",
    "Diverged",
    "Failed",
    "Learner",
    "Metric",
    "Metrics",
    "Parameter",
    "Params",
    "Preset",
    "SettingError",
    "Spec",
    "State",
    "get",
    "names",
    "spec",
]


def get(name: str) -> type:
    """The built-in `name` as a `ray.tune.Trainable` class, for a stock `tune.Tuner`."""
    from trainables.tune_adapter import as_trainable

    return as_trainable(spec(name))
