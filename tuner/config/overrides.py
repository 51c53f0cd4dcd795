"""Applies `--set NAME=VALUE` to a sweep file."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from tuner.config.document import Document, Key, parse
from tuner.config.settings import Settings
from tuner.errors import InputError

# Setting one of a pair replaces the other.
_TWINS = {"trials": "run_cap", "run_cap": "trials", "metrics": "metric"}
# What a bare value is short for.
_SHORTHANDS = {
    "data": "path",
    "metric": "name",
    "early_terminate": "type",
    "method": "type",
    "wandb": "mode",
}


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Each NAME=VALUE, with the value read as YAML."""
    values = {}
    for assignment in assignments:
        name, sign, text = assignment.partition("=")
        if not sign or not name.strip():
            raise InputError(f"--set {assignment}: write NAME=VALUE, such as seed=3.")
        values[name.strip()] = parse(text, f"--set {name}").content
    return values


def apply(document: Document, overrides: Mapping[str, Any]) -> None:
    """A name is a top-level key or a dotted path from one. Any other name fixes a parameter.

    A dot before a key changes nothing here. It says that no parameter of that name is meant.
    """
    for written, value in overrides.items():
        name = written.removeprefix(".")
        parts = name.split(".")
        if name in ("data", "data.path") and isinstance(value, str) and Path(value).exists():
            value = str(Path(value).resolve())
        if parts[0] in Settings.model_fields or name != written:
            document.content.pop(_TWINS.get(name), None)
            key = _set_path(document.content, parts, value)
        else:
            known = document.content.get("parameters")
            known = list(known) if isinstance(known, dict) else []
            near = get_close_matches(name, [*known, *Settings.model_fields], n=1, cutoff=0.8)
            key = _fix_parameter(document.content, ("parameters",), name, value)
            if near and near[0] != name and near[0] not in known:
                document.warnings.append(f"--set {name} adds a parameter. Did you mean {near[0]}?")
        document.flags[key] = f"--set {written}"


def replace_budget(content: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    """`--trials` takes the place of the file's `budget`, unless the file has both limits."""
    limits = ("trials", "run_cap")
    only_budget = content.get("budget") and not any(map(content.get, limits))
    # A bare number under that name is meant for a parameter.
    kept = any(name.removeprefix(".").startswith("budget.") for name in overrides)
    if only_budget and not kept and overrides.keys() & limits:
        del content["budget"]
        content["method"] = content.get("method") or "auto"


def complete_early_terminate(content: dict[str, Any]) -> None:
    """Fill in a rule that `--set early_terminate.KEY` has begun in a file without one.

    Its type is hyperband, with the first rung at an eighth of the `passes`.
    """
    rule, passes, metric = content["early_terminate"], content.get("passes"), content.get("metric")
    if not isinstance(rule, dict):
        return
    lacks_rungs = "type" not in rule or (rule["type"] == "hyperband" and "max_iter" not in rule)
    rule.setdefault("type", "hyperband")
    counts_passes = not (isinstance(metric, dict) and metric.get("step"))
    if lacks_rungs and counts_passes and isinstance(passes, int):
        rule.setdefault("min_iter", max(1, passes // 8))


def set_parameter(document: Document, name: str, value: Any) -> None:
    """Give a parameter a value or a range, even if a top-level key has the same name."""
    document.flags[_fix_parameter(document.content, ("parameters",), name, value)] = f"--set {name}"


def _set_path(content: dict[str, Any], parts: Sequence[str], value: Any) -> Key:
    for part in parts[:-1]:
        given = content.get(part)
        if not isinstance(given, dict):
            short = isinstance(given, str) and part in _SHORTHANDS
            content[part] = {_SHORTHANDS[part]: given} if short else {}
        content = content[part]
    content[parts[-1]] = value
    if list(parts) in (["data", "path"], ["data", "generator"]):
        content.pop("generator" if parts[-1] == "path" else "path", None)
    return tuple(parts)


def _fix_parameter(owner: dict[str, Any], key: Key, name: str, value: Any) -> Key:
    if not isinstance(owner.get("parameters"), dict):
        owner["parameters"] = {}
    group = owner["parameters"]
    head, _, rest = name.partition(".")
    inner = group.get(head)
    if rest and name not in group and isinstance(inner, dict) and "parameters" in inner:
        return _fix_parameter(inner, (*key, head, "parameters"), rest, value)
    old = group.get(name)
    when = {"when": old["when"]} if isinstance(old, dict) and "when" in old else {}
    group[name] = {**when, **(value if isinstance(value, dict) else {"value": value})}
    return (*key, name)
