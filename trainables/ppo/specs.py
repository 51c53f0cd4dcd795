"""The declaration of `ppo`."""

from typing import Any

from trainables.ppo.settings import ppo_parameters
from trainables.presets import deep_spec
from trainables.specs import DataSpec, Metric, Parameter, Preset

_DATA = DataSpec(
    prepare="trainables.ppo.gym_environments:prepare",
    generators={
        "gymnasium": (
            Parameter("env", str, "CartPole-v1", "an id, or MODULE:ID if MODULE registers it"),
            Parameter("max_steps", int, None, "an episode's limit; null: its own, or 1000", low=1),
        )
    },
)

_PAPER = {"environments": 1, "rollout_steps": 2048, "updates": 5, "epochs": 10, "minibatches": 32}


def _cohort_size(task: Any, device: str) -> int:
    """Gymnasium steps its simulators one by one, so a larger cohort of them gains nothing."""
    if not task.is_batched:
        return 8
    return 16 if device == "cpu" else 256


SPECS = [
    deep_spec(
        name="ppo",
        summary="Proximal policy optimisation on any Gymnasium environment",
        learner="trainables.ppo.learner:GymPPO",
        parameters=(
            *ppo_parameters(lr=3e-4),
            Parameter("hidden", int, 64, "units in each of the two hidden layers", low=1),
            Parameter("environments", int, 32, "environments that step together", low=1),
            Parameter("rollout_steps", int, 64, "steps of each environment in an update", low=1),
            Parameter("updates", int, 5, "updates in a pass", low=1),
            Parameter("normalize_observations", bool, True, "standardise by running statistics"),
            Parameter("normalize_rewards", bool, True, "scale training rewards by their returns"),
            Parameter("validation_episodes", int, 10, "episodes that score a pass", low=10),
            Parameter("test_episodes", int, 100, "episodes that score the winner", low=10),
        ),
        metrics=(
            Metric("return", "maximize", "the mean return of deterministic actions"),
            Metric("worst_return", "maximize", "the lowest return among those episodes"),
        ),
        shared=(
            *("minibatches", "hidden", "environments", "rollout_steps", "updates"),
            *("normalize_observations", "validation_episodes"),
        ),
        cohort_size=_cohort_size,
        passes=10,
        data=_DATA,
        inherited=("hidden", "environments", "normalize_observations"),
        paper=Preset({**_PAPER, "lr": 3e-4}, passes=98),
    )
]
