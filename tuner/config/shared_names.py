"""Decides what `--set` means by a name that is a sweep's key and may be a parameter too.

Commands such as `--set patience=5` were written for parameters before those keys existed.
"""

import contextlib
import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trainables import SettingError, Spec
from tuner import usercode
from tuner.config import overrides
from tuner.config.document import Document
from tuner.config.learners import entries_of, targets_of
from tuner.config.settings import Settings, read_settings
from tuner.errors import InputError
from tuner.usercode.parameter_names import has_parameter

_RESERVED = {
    *("name", "folder", "trainable", "program", "command", "data", "metric", "metrics", "method"),
    *("trials", "run_cap", "timeout", "trial_timeout", "passes", "seed", "seeds", "parameters"),
    *("start_from", "early_terminate", "confirm", "divergence", "resources", "keep_checkpoints"),
    *("checkpoint_every", "result", "description", "project", "entity"),
}
"""The keys of the first release, which always mean the key. Never add to them."""
_RANGE_KEYS = {"value", "values", "min", "max", "distribution", "parameters"}


def apply(document: Document, changes: Mapping[str, Any], folder: Path) -> None:
    """Apply all the `changes`. `folder` is where the file's paths start."""
    by_key: dict[str, dict[str, Any]] = {}
    for name, value in changes.items():
        key = name.partition(".")[0]
        if key in Settings.model_fields and key not in _RESERVED:
            by_key.setdefault(key, {})[name] = value
        else:
            overrides.apply(document, {name: value})
    in_doubt = (
        key not in document.content or _misfit(document, key, by_key[key]) for key in by_key
    )
    code = _code(document, folder) if any(in_doubt) else []
    for key, given in by_key.items():
        if _means_parameter(document, key, given, code):
            for name, value in given.items():
                overrides.set_parameter(document, name, value)
        else:
            overrides.apply(document, given)


def _means_parameter(
    document: Document,
    key: str,
    given: Mapping[str, Any],
    code: Sequence[tuple[usercode.Target, Spec]],
) -> bool:
    """Say whether the `given` changes mean a parameter. Warn if they could mean the other."""
    name, value = next(iter(given.items()))
    if name == key and isinstance(value, dict) and not value.keys() & _RANGE_KEYS:
        return False
    is_listed = key in _listed_names(document.content)
    misfit = _misfit(document, key, given)
    is_known = any(has_parameter(*one, each) for one in code for each in given)
    if key in document.content and not is_listed:
        return bool(misfit and is_known)
    to_the_key = f"For the sweep's own {key}, write .{name}."
    if is_listed or is_known:
        if not misfit:
            document.warnings.append(f"--set {name} sets the parameter of that name. {to_the_key}")
        return True
    if not any(spec.parameters is None for _, spec in code):
        return False
    # Such code may hand its parameters on unseen, so the value has to tell what is meant.
    if misfit:
        document.warnings.append(f"{misfit} So it adds a parameter of that name.")
        return True
    if name == key and type(value) in (int, float):
        document.warnings.append(f"--set {name} adds a parameter of that name. {to_the_key}")
        return True
    if name == key and type(value) is bool:
        advice = f"Write parameters.{name} for a parameter, or .{name} to be rid of this note."
        document.warnings.append(f"--set {name} sets the sweep's own {key}. {advice}")
    return False


def _listed_names(content: Mapping[str, Any]) -> set[str]:
    """Return the first part of each name under the sweep's, a learner's or a task's parameters."""
    tasks = content.get("tasks")
    owners = [content, *entries_of(content.get("trainable")).values()]
    owners += tasks.values() if isinstance(tasks, dict) else []
    groups = [owner.get("parameters") for owner in owners if isinstance(owner, dict)]
    return {name.partition(".")[0] for group in groups if isinstance(group, dict) for name in group}


def _misfit(document: Document, key: str, given: Mapping[str, Any]) -> str | None:
    """Return why the sweep's key cannot take these values, if it cannot."""
    alone = Document(document.name, {key: copy.deepcopy(document.content.get(key))})
    overrides.apply(alone, copy.deepcopy(given))
    alone.flags = {(): f"--set {next(iter(given))}"}
    try:
        read_settings(alone)
    except InputError as error:
        return str(error)
    return None


def _code(document: Document, folder: Path) -> list[tuple[usercode.Target, Spec]]:
    """Return what the sweep runs. A mistake in that is reported when the whole file is read."""
    keys = ("folder", "trainable", "program", "command", "parameters", "metric", "metrics")
    with contextlib.suppress(InputError, SettingError, ValueError):
        settings = read_settings(Document("", {key: document.content.get(key) for key in keys}))
        if (folder := (folder / (settings.folder or "")).resolve()).is_dir():
            targets = targets_of(settings, folder)
            named = (one for one in targets if one.trainable or one.program or one.command)
            return [(target, usercode.resolve(target)) for target in named]
    return []
