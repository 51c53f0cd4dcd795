"""What the specs of the deep learners share. Specs import this, so it needs no torch."""

from collections.abc import Sequence
from typing import Any

from trainables.specs import Parameter, Preset, Spec

_PRESET = Parameter(
    "preset",
    str,
    "small",
    "small learns on one core in minutes; paper has the published settings",
    choices=("small", "paper"),
)


def deep_spec(*, parameters: Sequence[Parameter], paper: Preset, **fields: Any) -> Spec:
    """A `Spec` with a test split, a use for a GPU, and the presets `small` and `paper`."""
    presets = {"small": Preset(), "paper": paper}
    return Spec(
        parameters=(_PRESET, *parameters), presets=presets, gpu_from=1, tested=True, **fields
    )
