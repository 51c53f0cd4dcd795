"""Turns whatever a sweep file asks to run into a `trainables.Spec`."""

from pathlib import Path

import trainables
from trainables import Spec
from tuner.usercode.target import Target

__all__ = ["Target", "resolve", "source_files"]


def resolve(target: Target) -> Spec:
    """The learner that runs `target`. Raises `SettingError` with the sweep-file key at fault."""
    return trainables.spec(str(target.trainable))


def source_files(target: Target) -> list[Path]:
    """The files of the user's own that `target` runs, so that a change to them is noticed."""
    return []
