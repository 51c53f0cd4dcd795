"""A validated sweep: its settings and its search space."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trainables import Spec
from tuner.config.document import Document
from tuner.config.parameters import read_space
from tuner.config.settings import Objective, Settings, read_settings
from tuner.config.space import Flat, Space
from tuner.usercode import Target, modules_named

MAX_GRID = 100_000


@dataclass(frozen=True)
class Sweep:
    source: Mapping[str, Any]
    """The sweep file with its overrides applied and nothing left to infer."""
    settings: Settings
    space: Space
    trainable: Any = None
    """A function or class that was given from Python, which `source` can only name."""
    warnings: Sequence[str] = ()
    specs: Sequence[Spec] = ()
    """The learner of each target, as `load` found it. A restored sweep has none."""

    @classmethod
    def restore(cls, source: Mapping[str, Any], name: str = "sweep") -> "Sweep":
        """The sweep that has this `source`. Imports no user's code and reads no data."""
        document = Document(name, copy.deepcopy(dict(source)))
        settings = read_settings(document)
        compared = settings.trainable if isinstance(settings.trainable, list) else ()
        return cls(source, settings, read_space(document, (), compared))

    @property
    def name(self) -> str:
        return self.settings.name or "sweep"

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return Path(self.settings.folder or ".").absolute()

    @cached_property
    def objectives(self) -> list[Objective]:
        return self.settings.metrics or [self.settings.metric or Objective()]

    @property
    def objective(self) -> Objective:
        return self.objectives[0]

    @property
    def budget(self) -> int | None:
        """The most trials that the file allows; None if it does not say."""
        if self.settings.method == "grid" or not self.space.searched:
            size = self.space.grid_size(MAX_GRID)
            return min(size, self.settings.trials or size)
        return self.settings.trials

    @property
    def start_from(self) -> list[Flat]:
        return list(self.settings.start_from or ())

    @cached_property
    def targets(self) -> list[Target]:
        return targets_of(self.settings, self.folder, self.trainable)


def targets_of(settings: Settings, folder: Path, given: Any = None) -> list[Target]:
    """What the sweep runs: one target, or one for each learner that it compares."""
    objectives = settings.metrics or ([settings.metric] if settings.metric else [])
    names = tuple(objective.name for objective in objectives if objective.name)
    command = tuple(settings.command) if settings.command else None
    modules = modules_named([settings.parameters, settings.data], folder)
    trainable = given or settings.trainable
    return [
        Target(
            folder,
            one,
            settings.program,
            command,
            names,
            step=objectives[0].step if objectives else None,
            in_trial_dir=settings.workdir == "trial",
            inputs=tuple(settings.inputs or ()),
            isolate=settings.isolate,
            resumable=settings.resumable,
            modules=modules,
        )
        for one in (trainable if isinstance(trainable, list) else [trainable])
    ]
