"""What the specs of the deep learners share. Specs import this, so it needs no torch."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from trainables.specs import Parameter, Preset, Spec

_PRESET = Parameter(
    "preset",
    str,
    "small",
    "small learns on one core in minutes; paper has the published settings",
    choices=("small", "paper"),
)


def deep_spec(
    *, parameters: Sequence[Parameter], shared: Collection[str] = (), paper: Preset, **fields: Any
) -> Spec:
    """A `Spec` with a test split, a use for a GPU, and the presets `small` and `paper`.

    `shared` names the parameters that decide the shape of a tensor or the course of a pass.
    """
    declared = [replace(parameter, shared=parameter.name in shared) for parameter in parameters]
    presets = {"small": Preset(), "paper": paper}
    return Spec(parameters=(_PRESET, *declared), presets=presets, gpu_from=1, tested=True, **fields)
