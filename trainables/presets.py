"""The `preset` parameter of the deep learners. Their specs import it, so it needs no torch."""

from trainables.specs import Parameter

PRESET = Parameter(
    "preset",
    str,
    "small",
    "small learns on one core in minutes; paper has the published settings",
    choices=("small", "paper"),
)
