"""The declaration of `rl_de`."""

from trainables.ppo.settings import ppo_parameters
from trainables.presets import deep_spec
from trainables.specs import DataSpec, Metric, Parameter, Preset

_DATA = DataSpec(
    prepare="trainables.differential_evolution.problems:prepare",
    generators={
        "coco": (
            Parameter("suite", str, "bbob", "COCO's suite", choices=("bbob", "bbob-noisy")),
            Parameter(
                "difficulty",
                str,
                "difficult",
                "difficult trains on eight functions and tests on the rest; easy is the reverse",
                choices=("difficult", "easy"),
            ),
            Parameter("mix_dim", bool, False, "add a 20-dimensional copy of every function"),
            Parameter("test_all", bool, False, "test on the training functions too"),
            Parameter("upperbound", float, 5.0, "half the width of the box", above=0, high=100),
        )
    },
)

_PAPER = {
    "population": 100,
    "dimension": 10,
    "budget": 20_000,
    "hidden": 64,
    "lr": 1e-5,
    "epochs": 3,
    "n_step": 10,
    "gamma": 0.99,
    "reward": "linear",
    "normalize_advantages": False,
    "runs_together": 1,
    "rounds": 1,
    "validation_runs": 1,
}

SPECS = [
    deep_spec(
        name="rl_de",
        summary="PPO chooses each individual's operators in differential evolution (RLDE-AFL)",
        learner="trainables.differential_evolution.learner:ControlledEvolution",
        parameters=(
            *ppo_parameters(
                lr=1e-2,
                adam_epsilon=1e-8,
                epochs=1,
                minibatches=1,
                value_clip=0.2,
                gamma=0.7,
                gae_lambda=1.0,
                value_weight=1.0,
                max_grad_norm=1.0,
            ),
            *(
                Parameter(f"lr_{name}", float, None, f"the {name}'s; null: lr", above=0, high=1e30)
                for name in ("extractor", "actor", "critic")
            ),
            Parameter("n_step", int, 5, "generations in an update", low=1),
            Parameter(
                "reward",
                str,
                "log",
                "the best cost's fall: linear, as a share of the first; log, in decades",
                choices=("linear", "log"),
            ),
            Parameter("hidden", int, 16, "the width of the feature extractor", low=2),
            Parameter("population", int, 20, "individuals", low=6, high=1000),
            Parameter("dimension", int, 5, "coordinates", choices=(2, 3, 5, 10, 20, 40)),
            Parameter(
                "budget", int, 620, "evaluations in a run, the first population's too", low=12
            ),
            Parameter("runs_together", int, 16, "training runs in a batch", low=1),
            Parameter("rounds", int, 6, "runs of each training function in a pass", low=1),
            Parameter("validation_runs", int, 6, "instances of each function", low=1, high=1000),
            Parameter("test_runs", int, 8, "the same for the winner's test", low=1, high=1000),
        ),
        metrics=(
            Metric("log_cost", "minimize", "the mean log₁₀ of the final cost, on validation runs"),
            Metric("return", "maximize", "the mean share of the first best cost that was removed"),
        ),
        shared=(
            *("minibatches", "n_step", "reward", "hidden", "population", "dimension", "budget"),
            *("runs_together", "rounds", "validation_runs"),
        ),
        cohort_size=lambda benchmark, device: 1 if benchmark.is_noisy else 8,
        passes=8,
        data=_DATA,
        inherited=("hidden", "dimension"),
        paper=Preset(_PAPER, passes=100, stacks=False),
    )
]
