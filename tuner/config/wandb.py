"""Reads `wandb`, and names a sweep's W&B runs, so that its workers and its driver agree."""

import hashlib
import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tuner.config.document import Document
from tuner.config.settings import Settings
from tuner.config.sweep import Sweep


def read_wandb(document: Document, settings: Settings) -> dict[str, Any] | None:
    """Return the section with the file's top-level `project` and `entity` as its defaults."""
    if not settings.wandb:
        return None
    if settings.wandb.mode != "disabled" and importlib.util.find_spec("wandb") is None:
        problem = "this Python lacks the package, so only a program that has it can log to W&B."
        document.warn(("wandb",), f"{problem} Run: pip install wandb")
    labels = {key: getattr(settings, key) for key in ("project", "entity")}
    defaults = {key: str(label) for key, label in labels.items() if label}
    return defaults | settings.wandb.model_dump(exclude_defaults=True)


@dataclass(frozen=True)
class WandbRuns:
    shared: dict[str, Any]
    """The arguments of `wandb.init` that all its runs have."""
    prefix: str
    """Tells its runs from those of any other sweep, even an earlier one in the same folder."""

    @classmethod
    def of(cls, sweep: Sweep, folder: Path, created: object) -> "WandbRuns | None":
        if not (settings := sweep.settings.wandb) or settings.mode == "disabled":
            return None
        prefix = hashlib.sha256(f"{sweep.name}/{folder.name}/{created}".encode()).hexdigest()[:8]
        group = folder.name if folder.name.startswith(sweep.name) else f"{sweep.name}-{prefix}"
        given = settings.model_dump(exclude_none=True)
        return cls({"group": group, "dir": str(folder), "resume": "allow", **given}, prefix)

    def options(self, run: str) -> dict[str, Any]:
        """Return the arguments of `wandb.init` for the run with this id."""
        phase = run.split("-")[1] if "-" in run else "search"
        own = {"id": f"{self.prefix}-{run}", "name": f"trial-{run}", "job_type": phase}
        return self.shared | own
