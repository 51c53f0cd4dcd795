"""Finds the modules and configuration files that the user's scripts read, without running them."""

import ast
import contextlib
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.usercode.sweep_folders import is_sweep_folder

_CONFIGS = (".yaml", ".yml", ".toml", ".gin")
# Hydra imports what this key names, whether it is in YAML, a dataclass, a dict or an override.
_HYDRA_TARGET = re.compile(r"""_target_["']?\s*(?::\s*str\s*)?[:=]\s*["']?(\w[\w.]*)""")
# Hydra's configuration folder may be the project's root, with all its data inside.
_MAX_FOLDERS = 500


def files_read(scripts: Sequence[Path], words: Sequence[str], folder: Path) -> list[Path]:
    """Return `scripts`, what they import from nearby, and their configuration files.

    `words` is the command line, whose paths start at `folder`.
    """
    roots = list(dict.fromkeys([*(script.parent for script in scripts), folder]))
    modules = [name for flag, name in itertools.pairwise(words) if flag == "-m"]
    waiting = [*scripts]
    waiting += [file for name in modules for file in _module_files(f"{name}.__main__", [folder])]
    waiting += [folder / word.rpartition("=")[2] for word in words if word.endswith(_CONFIGS)]
    waiting += _hydra_targets(" ".join(words), roots)
    found: set[Path] = set()
    while waiting:
        file = waiting.pop()
        if os.path.isfile(file) and file.resolve() not in found:  # noqa: PTH113
            found.add(file.resolve())
            with contextlib.suppress(OSError, SyntaxError, ValueError):
                if file.suffix in (".py", *_CONFIGS):
                    waiting += _hydra_targets(file.read_text(errors="replace"), roots)
                if file.suffix == ".py":
                    waiting += _named_in(file, roots)
    return sorted(found)


def _named_in(file: Path, roots: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        match node:
            case ast.Import():
                for alias in node.names:
                    yield from _module_files(alias.name, roots)
            case ast.ImportFrom():
                starts = file.parents[node.level - 1 : node.level] if node.level else roots
                for alias in node.names:
                    yield from _module_files(f"{node.module or ''}.{alias.name}", starts)
            case ast.Call(func=ast.Attribute(ast.Name("hydra"), "main")):
                yield from _hydra_configs(node, file.parent)


def _module_files(name: str, roots: Sequence[Path]) -> Iterator[Path]:
    """Yield each path at which importing `name` could find a package or a module."""
    for root in roots:
        for path in itertools.accumulate(name.strip(".").split("."), Path.joinpath, initial=root):
            if path != root:
                yield from (path / "__init__.py", path.with_name(f"{path.name}.py"))


def _hydra_targets(text: str, roots: Sequence[Path]) -> Iterator[Path]:
    for name in _HYDRA_TARGET.findall(text):
        yield from _module_files(name, roots)


def _hydra_configs(call: ast.Call, beside: Path) -> Iterator[Path]:
    """A `config_path` that is computed is taken to lie in the script's folder."""
    given = [*call.args[:1], *(one.value for one in call.keywords if one.arg == "config_path")]
    path = given[0].value if given and isinstance(given[0], ast.Constant) else "."
    if not isinstance(path, str):
        return
    for parent, folders, names in itertools.islice(os.walk(beside / path), _MAX_FOLDERS):
        is_output = is_sweep_folder(Path(parent)) or "pyvenv.cfg" in names
        folders[:] = [] if is_output else sorted(name for name in folders if name[0] != ".")
        if not is_output:
            yield from (Path(parent, name) for name in names if name.endswith(".yaml"))
