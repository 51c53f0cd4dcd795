"""Prints the dependencies in ./pyproject.toml, and those of the extras named as `a,b`.

pip cannot install a project's dependencies without its source, which would put both in one layer.
"""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
requirements, extras = project["dependencies"], project["optional-dependencies"]
for name in " ".join(sys.argv[1:]).replace(",", " ").split():
    if name not in extras:
        sys.exit(f"EXTRAS: pyproject.toml has no extra {name!r}. It has {', '.join(extras)}.")
    requirements += extras[name]
print(*requirements, sep="\n")
