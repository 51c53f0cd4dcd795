"""The settings, metrics and data of `costly_features`."""

from collections.abc import Sequence, Set
from pathlib import Path

from trainables.presets import deep_spec
from trainables.specs import DataSpec, Metric, Parameter, Preset

_PARAMETERS = (
    Parameter("lambda", float, 0.02, "the price of one unit of cost, in errors", low=0),
    Parameter("hpc", bool, False, "the agent may buy every feature and ask an SVM"),
    Parameter("lr", float, 1e-3, "Adam's learning rate", above=0),
    Parameter("rho", float, 0.05, "the target network's step to the online one", above=0, high=1),
    Parameter("kappa", float, 1.0, "Retrace's trace; 0 gives one-step targets", low=0, high=1),
    Parameter("width", int, 128, "units in each of the three layers", low=1, high=8192),
    Parameter("environments", int, 128, "episodes played side by side", low=1, high=100_000),
    Parameter("pool_episodes", int, 2000, "episodes kept for replay", low=1, high=1_000_000),
    Parameter("batch_steps", int, 512, "steps in an update, on average", low=1, high=1_000_000),
    Parameter("max_norm", float, 1.0, "the gradient's largest norm; 0 for no limit", low=0),
    Parameter("updates_per_pass", int, 100, "updates between validations", low=1),
    Parameter("exploration_updates", int, 600, "updates over which ε and η fall", low=1),
    Parameter("epsilon_start", float, 1.0, "the acting policy's first ε", low=0, high=1),
    Parameter("epsilon_end", float, 0.1, "the acting policy's last ε", low=0, high=1),
    Parameter("eta_start", float, 0.5, "the target policy's first η", low=0, high=1),
    Parameter("eta_end", float, 0.0, "the target policy's last η", low=0, high=1),
    Parameter("pretrain", bool, True, "first fit the values of the actions that end an episode"),
    Parameter("pretrain_steps", int, 1000, "the most steps of pretraining", low=1),
    Parameter("pretrain_rows", int, 256, "rows in a pretraining step", low=1, high=1_000_000),
    Parameter("pretrain_lr", float, 1e-3, "the learning rate of pretraining", above=0),
    Parameter(
        "pretrain_reveal",
        str,
        "row",
        "draw the share of revealed features for each row or once a batch",
        choices=("row", "batch"),
    ),
    Parameter(
        "schedule",
        str,
        "fixed",
        "lower the rate at set passes, or when the training return stalls",
        choices=("fixed", "plateau"),
    ),
    Parameter("first_drop", int, 16, "fixed: the rate first drops after this pass", low=1),
    Parameter("drop_every", int, 12, "fixed: passes between later drops", low=1),
    Parameter("lr_factor", float, 0.3, "a drop multiplies the rate by this", above=0, high=1),
    Parameter("lr_min", float, 1e-7, "no drop goes below this rate", low=0),
    Parameter("window", int, 1, "passes averaged before the schedule judges them", low=1),
    Parameter("patience", int, 0, "stop after this many windows with no best; 0 never", low=0),
)

_PAPER = {
    "hpc": True,
    "lr": 5e-4,
    "rho": 0.01,
    "environments": 1000,
    "pool_episodes": 40_000,
    "batch_steps": 50_000,
    "exploration_updates": 2000,
    "pretrain_steps": 10_000,
    "pretrain_rows": 1024,
    "pretrain_reveal": "batch",
    "schedule": "plateau",
    "window": 10,
    "patience": 3,
}

_SEED = Parameter("seed", int, 0, "fixes the split into 60% training, 20% validation and 20% test")
_BUNDLED = (
    _SEED,
    Parameter(
        "costs",
        str,
        "unit",
        "every feature costs 1, or one of 0.2, 0.4, 0.6 and 0.8",
        choices=("unit", "random"),
    ),
)
_DATA = DataSpec(
    "trainables.costly_features.sources:prepare",
    generators=dict.fromkeys(("digits", "wine", "breast_cancer"), _BUNDLED),
    file=(
        Parameter("label", str, "label", "the column of classes"),
        Parameter("costs", Path, None, "a table with the columns feature and cost; else all are 1"),
        Parameter("ignore", list, None, "columns that are not features"),
        _SEED,
    ),
)


def _review(searched: Set[str], objectives: Sequence[str]) -> list[str]:
    if "lambda" in searched and "return" in objectives:
        return [
            "lambda is part of the return, so its smallest value will win. "
            "To search it, list accuracy and cost under metrics."
        ]
    return []


SPECS = (
    deep_spec(
        name="costly_features",
        summary="deep Q-learning that buys features one by one, then classifies",
        learner="trainables.costly_features.learner:CostlyFeatures",
        parameters=_PARAMETERS,
        metrics=(
            Metric("return", "maximize", "−(error + λ × cost) of the kept model, on validation"),
            Metric("accuracy", "maximize", "its share of right answers"),
            Metric("cost", "minimize", "its mean cost of features"),
            Metric("episode_length", "minimize", "its mean number of actions"),
            Metric("hpc_share", "minimize", "the share of rows that it hands to the SVM"),
            Metric("current_return", "maximize", "the return of the network as it is now"),
        ),
        shared=(
            *("hpc", "width", "environments", "pool_episodes", "batch_steps", "updates_per_pass"),
            *("pretrain", "pretrain_steps", "pretrain_rows", "pretrain_reveal"),
        ),
        cohort_size=lambda data, device: 8 if device == "cpu" else 64,
        passes=40,
        data=_DATA,
        inherited=(
            "hpc",
            "width",
            "environments",
            "pool_episodes",
            "pretrain",
            "pretrain_steps",
            "pretrain_rows",
            "pretrain_lr",
            "pretrain_reveal",
        ),
        paper=Preset(_PAPER, passes=1000, stacks=False),
        review=_review,
    ),
)
