"""The parameters that `Agent` reads, declared once for every learner that uses it."""

from dataclasses import replace
from typing import Any

from trainables.specs import Parameter

_PARAMETERS = (
    Parameter("lr", float, 1e-3, "Adam's learning rate", above=0, high=1e30),
    Parameter("decay_updates", int, 0, "updates over which lr falls to zero; 0 keeps it", low=0),
    Parameter("adam_epsilon", float, 1e-5, "the floor of Adam's denominator", above=0),
    Parameter("epochs", int, 4, "times that an update goes through its rollout", low=1),
    Parameter("minibatches", int, 4, "gradient steps in an epoch", low=1),
    Parameter("clip", float, 0.2, "how far a probability ratio may gain by leaving 1", above=0),
    Parameter("value_clip", float, 0.0, "the same for a change of value; 0 is off", low=0),
    Parameter("gamma", float, 0.99, "the discount", low=0, high=1),
    Parameter("gae_lambda", float, 0.95, "GAE's λ; 1 gives n-step returns", low=0, high=1),
    Parameter("entropy_weight", float, 0.0, "the weight of the entropy bonus", low=0),
    Parameter("value_weight", float, 0.5, "the weight of the squared value error", low=0),
    Parameter("max_grad_norm", float, 0.5, "the gradient's norm is clipped to this", above=0),
    Parameter("normalize_advantages", bool, True, "standardise each rollout's advantages"),
)


def ppo_parameters(**defaults: Any) -> list[Parameter]:
    """PPO's parameters, with these defaults in place of the usual ones."""
    by_name = {parameter.name: parameter for parameter in _PARAMETERS}
    changed = {name: replace(by_name[name], default=value) for name, value in defaults.items()}
    return list({**by_name, **changed}.values())
