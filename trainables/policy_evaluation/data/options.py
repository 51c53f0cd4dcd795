"""The `data` section of a policy-evaluation sweep. Cheap to import."""

import re
from collections.abc import Sequence

from trainables.specs import DataSpec, Parameter

MAX_TRANSITIONS = 100_000_000
MAX_FEATURES = 5_000
MAX_TABLE_VALUES = 1_000_000_000


def plain_name(generator: str) -> str:
    """One spelling for MountainCar, MountainCar-v0, mountain_car and so on."""
    return re.sub(r"-v\d+$|[-_ ]", "", generator.lower())


class _Generators(dict[str, Sequence[Parameter]]):
    """Lists each generator once, and finds it by any spelling."""

    def __contains__(self, name: object) -> bool:
        return plain_name(str(name)) in map(plain_name, self)

    def __missing__(self, name: str) -> Sequence[Parameter]:
        return {plain_name(known): options for known, options in self.items()}[plain_name(name)]


def _gamma(default: float | None) -> Parameter:
    return Parameter("gamma", float, default, "the discount", low=0, high=1)


def _common(gamma: float) -> tuple[Parameter, ...]:
    return (
        Parameter("seed", int, 0, "the seed of the data", low=0),
        Parameter("transitions", int, 20_000, "training transitions", low=1, high=MAX_TRANSITIONS),
        Parameter(
            "validation_transitions",
            int,
            0,
            "further transitions, held out for val_mspbe",
            low=0,
            high=MAX_TRANSITIONS,
        ),
        _gamma(gamma),
    )


def _gymnasium(gamma: float, grid: int, sigma: float) -> tuple[Parameter, ...]:
    return (
        *_common(gamma),
        Parameter("grid", int, grid, "centres along each dimension", low=2, high=50),
        Parameter("sigma", float, sigma, "a bump is exp(−‖x − c‖²/sigma)", low=1e-12),
    )


_RANDOM_MDP = (
    *_common(0.95),
    Parameter("states", int, 400, "states", low=1, high=1_000_000),
    Parameter("actions", int, 10, "actions", low=1, high=10_000),
    Parameter("features", int, 200, "features uniform in [0, 1]", low=1, below=MAX_FEATURES),
    Parameter("constant_feature", bool, True, "add one more feature, which is always 1"),
    Parameter("episode_length", int, 2_000, "transitions an episode", low=1, high=MAX_TRANSITIONS),
    Parameter("branching", int, 5, "states that a state and action lead to", low=1, high=10_000),
    Parameter("smoothing", float, 1e-5, "weight added on every next state", low=0, high=1),
    Parameter("reward_min", float, -10.0, "the lowest reward", low=-1e12, high=1e12),
    Parameter("reward_max", float, 10.0, "the highest reward", low=-1e12, high=1e12),
)

DATA = DataSpec(
    prepare="trainables.policy_evaluation.data.sources:prepare",
    generators=_Generators(
        random_mdp=_RANDOM_MDP,
        MountainCar=_gymnasium(gamma=0.99, grid=10, sigma=0.01),
        CartPole=_gymnasium(gamma=0.99, grid=3, sigma=0.5),
        Acrobot=_gymnasium(gamma=0.9, grid=3, sigma=0.1),
    ),
    file=(
        _gamma(None),
        Parameter(
            "validation_fraction",
            float,
            0.0,
            "hold out the last episodes, about this share of the transitions, for val_mspbe",
            low=0,
            below=1,
        ),
    ),
)
