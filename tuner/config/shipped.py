"""The sweep files that come with the package, and how they follow `--set`.

The user has not seen such a file's `tasks` or `budget`, so they must not stand in a change's way.
"""

import math
from collections.abc import Collection
from importlib import resources
from pathlib import Path

from tuner.config.document import Document
from tuner.config.sweep import Sweep


def shipped_files() -> dict[str, Path]:
    """Return the files by name."""
    return {path.stem: path for path in sorted(_folder().glob("*.yaml"))}


def is_shipped(folder: Path) -> bool:
    """Say whether `folder` is the one that holds them."""
    return folder.resolve() == _folder().resolve()


def replace_tasks(document: Document, changed_keys: Collection[str]) -> None:
    """A change to `data` takes the place of all tasks. It starts from the first's generator."""
    content = document.content
    if "data" in changed_keys and "tasks" in content and "tasks" not in changed_keys:
        first, *_ = content.pop("tasks").values()
        content["data"] = {"generator": first["data"]["generator"]}
        document.warnings.append(f"--set data takes the place of the tasks in {document.name}.")


def grown_budget(original: Sweep, changed: Sweep) -> int | None:
    """Return the passes for as many trials as `original` pays for, if trials now cost more."""
    before, after = (sum(cell.trial_passes for cell in one.cells) for one in (original, changed))
    if original.step_budget and 0 < before < after:
        return math.ceil(original.step_budget * after / before)
    return None


def _folder() -> Path:
    return Path(str(resources.files("search_spaces")))
