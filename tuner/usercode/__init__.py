"""Turns whatever a sweep file asks to run into a `trainables.Spec`."""

import functools
import pickle
from pathlib import Path

import trainables
from trainables import Spec
from tuner.usercode.commands import Command
from tuner.usercode.input_links import find_inputs
from tuner.usercode.loading import find, importing
from tuner.usercode.objects import object_spec
from tuner.usercode.programs import ProgramLearner
from tuner.usercode.target import Packed, Target
from tuner.usercode.workspace import Workspace

__all__ = ["Target", "is_built_in", "resolve", "source_files"]

_imported: dict[tuple[Path, str], list[Path]] = {}


def resolve(target: Target) -> Spec:
    """The learner that runs `target`. Raises `SettingError` with the sweep-file key at fault."""
    found = target.trainable
    if found is None:
        command, inputs = Command(target), find_inputs(target.folder, target.inputs)
        name = Path(target.program or next(iter(command.files()), "command")).stem
        return Spec(name, learner=functools.partial(ProgramLearner, target, command, inputs))
    if is_built_in(target):
        return trainables.spec(str(found))
    if isinstance(found, str):
        loaded, workspace = find(found, target.folder)
        spec = object_spec(loaded, workspace, target)
        _imported[target.folder, found] = workspace.files()
        return spec
    workspace = Workspace(target.folder, "", found.paths if isinstance(found, Packed) else ())
    if isinstance(found, Packed):
        with importing("the trainable", workspace):
            found = pickle.loads(found.pickled)
    return object_spec(found, workspace, target)


def source_files(target: Target) -> list[Path]:
    """The files of the user's own that `target` runs, so that a change to them is noticed."""
    if target.trainable is None:
        return Command(target).files()
    if not isinstance(target.trainable, str) or is_built_in(target):
        return []
    if (target.folder, target.trainable) not in _imported:
        resolve(target)
    return _imported[target.folder, target.trainable]


def is_built_in(target: Target) -> bool:
    """Say whether `target` names a built-in or an entry point, and so runs no user's file."""
    name = target.trainable
    return isinstance(name, str) and not (":" in name or name.endswith(".py"))
