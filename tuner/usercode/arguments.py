"""Spells a trial's parameters as command-line arguments, in the way that each macro promises."""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from functools import partial
from typing import Any

Speller = Callable[[str, Any], list[str]]
"""Gives the arguments for one parameter's name and value."""

_HYDRA_KEY = re.compile(r"[A-Za-z_$][\w$-]*", re.ASCII)
_HYDRA_WORD = re.compile(r"(?!(?i:null|true|false|inf|nan)\Z)[A-Za-z_][\w./-]*", re.ASCII)
_HYDRA_SYNTAX = re.compile(
    r"""(?:[\w/+.%*@?|: \t-]|\\.|\$\{[^}]+\}|\$)*+|\[.*\]|\{.*\}|'.*'|".*\"""", re.ASCII
)


def _flag(name: str, value: Any) -> list[str]:
    return [f"--{name}"] * value if isinstance(value, bool) else [f"--{name}={value}"]


def _leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Give a group's members under dotted names."""
    if isinstance(value, Mapping) and value and all(map(_HYDRA_KEY.fullmatch, value)):
        for key, member in value.items():
            yield from _leaves(f"{name}.{key}", member)
    else:
        yield name, value


def _argparse(group: str, members: Any) -> list[str]:
    arguments = []
    for name, value in _leaves(group, members):
        if isinstance(value, list):
            arguments += [f"--{name}", *map(_list_item, value)]
        elif value is not None:
            arguments += _flag(name, value)
    return arguments


def _list_item(value: Any) -> str:
    # argparse would take -1e-05 for an option.
    return f"{Decimal(repr(value)):f}" if isinstance(value, float) and value < 0 else str(value)


def _hydra(prefix: str, group: str, members: Any, *, text_is_syntax: bool = True) -> list[str]:
    """With `text_is_syntax`, text such as "[1,2]" goes as written, which W&B's files rely on."""

    def spell(value: Any) -> str:
        as_written = text_is_syntax and isinstance(value, str) and _HYDRA_SYNTAX.fullmatch(value)
        return str(value) if as_written else _hydra_value(value)

    return [f"{prefix}{name}={spell(value)}" for name, value in _leaves(group, members)]


def _hydra_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_hydra_value, value))}]"
    if isinstance(value, Mapping):
        keys = (re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", key) for key in value)
        items = zip(keys, map(_hydra_value, value.values()), strict=True)
        return "{" + ", ".join(map(": ".join, items)) + "}"
    if isinstance(value, str) and not _HYDRA_WORD.fullmatch(value):
        # Inside quotes, a backslash is an escape only in a run that ends at a quote.
        return "'" + re.sub(r"(\\+)(?='|\Z)", r"\1\1", value).replace("'", r"\'") + "'"
    return "null" if value is None else str(value)


SPELLERS: Mapping[str, Speller] = {
    "args": lambda name, value: [f"--{name}={value}"],
    "args_no_hyphens": lambda name, value: [f"{name}={value}"],
    "args_no_equals": lambda name, value: [f"--{name}", str(value)],
    "args_no_boolean_flags": _flag,
    "args_argparse": _argparse,
    "args_hydra": partial(_hydra, "", text_is_syntax=False),
    "args_append_hydra": partial(_hydra, "+"),
    "args_override_hydra": partial(_hydra, "++"),
}
HYDRA_SPELLERS: Mapping[str, Speller] = {**SPELLERS, "args_no_hyphens": partial(_hydra, "")}
"""For a script that imports Hydra or OmegaConf, which would read Python's None as text."""
