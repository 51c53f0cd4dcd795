"""Turns whatever a sweep file asks to run into a `trainables.Spec`."""

import functools
import pickle
import re
import sys
from pathlib import Path
from typing import Any

import trainables
from trainables import Spec
from tuner.usercode import forking
from tuner.usercode.commands import Command
from tuner.usercode.input_links import find_inputs
from tuner.usercode.loading import find, importing
from tuner.usercode.objects import object_spec
from tuner.usercode.program_files import files_read
from tuner.usercode.programs import ProgramLearner
from tuner.usercode.target import Packed, Target
from tuner.usercode.workspace import Workspace

__all__ = [
    "Target",
    "has_own_code",
    "is_built_in",
    "modules_named",
    "resolve",
    "resumes_by_itself",
    "side_by_side",
    "source_files",
    "watched_files",
    "why_not_forkable",
]

side_by_side = Workspace.side_by_side

_imported: dict[tuple[Path, str], list[Path]] = {}


def resolve(target: Target) -> Spec:
    """The learner that runs `target`. Raises `SettingError` with the sweep-file key at fault."""
    found = target.trainable
    if found is None:
        command, inputs = Command(target), find_inputs(target.folder, target.inputs)
        name = Path(target.program or next(iter(command.files()), "command")).stem
        return Spec(name, learner=functools.partial(ProgramLearner, target, command, inputs))
    if is_built_in(target):
        if target.modules and str(target.folder) not in sys.path:
            sys.path.append(str(target.folder))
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


def why_not_forkable(target: Target, spec: Spec) -> str | None:
    """Return why a run of `target` cannot go on from another's state, if it cannot."""
    if target.resumable:
        return None
    if target.trainable is None:
        return f"a program keeps its state to itself. {forking.RESUME_ADVICE}"
    code = getattr(spec.learner, "code", None)
    return None if code is None else forking.why_no_state(code)


def resumes_by_itself(spec: Spec) -> bool:
    """Say whether `spec` runs a Tune function that looks for its checkpoint when it starts."""
    return forking.reads_tune_checkpoint(getattr(spec.learner, "code", None))


def source_files(target: Target) -> list[Path]:
    """The files of the user's own that `target` runs."""
    if target.trainable is None:
        return Command(target).files()
    if not isinstance(target.trainable, str) or is_built_in(target):
        return [target.folder / name for name in target.modules]
    if (target.folder, target.trainable) not in _imported:
        resolve(target)
    return _imported[target.folder, target.trainable]


def watched_files(target: Target) -> list[Path]:
    """The files of the user's own in which a change would make new trials differ from old ones."""
    if target.trainable is None:
        return Command(target).files_read()
    # A module that is imported inside a function has not been loaded yet.
    loaded = source_files(target)
    return sorted({*loaded, *files_read(loaded, (), target.folder)})


def modules_named(values: Any, folder: Path) -> tuple[str, ...]:
    """Return the files in `folder` of the modules that texts such as "myenv:My-v0" name."""
    names = dict.fromkeys(re.findall(r"['\"](\w+)[\w.]*:\w", repr(values)))
    files = (file for name in names for file in (f"{name}.py", f"{name}/__init__.py"))
    return tuple(file for file in files if (folder / file).is_file())


def has_own_code(target: Target) -> bool:
    """Say whether `target` runs any file of the user's, which workers then need."""
    return bool(target.modules) or not is_built_in(target)


def is_built_in(target: Target) -> bool:
    """Say whether `target` names a built-in or an entry point, and so runs no user's file."""
    name = target.trainable
    return isinstance(name, str) and not (":" in name or name.endswith(".py"))
