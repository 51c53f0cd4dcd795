"""Stands in for Ray's session, which `tune.report` and `tune.get_context` talk to."""

import sys
from collections.abc import Callable, Mapping
from typing import Any

from tuner.usercode.checkpoints import CheckpointFolder
from tuner.usercode.run_context import RunContext


class TuneSession:
    """`log` takes a report's metrics, and whether a checkpoint has been staged with them."""

    world_rank = trial_resources = None
    experiment_name = "tuner"

    def __init__(self, run: RunContext, log: Callable[[Mapping[str, Any], bool], None]) -> None:
        self.trial_id = self.trial_name = run.id
        self.trial_dir = str(run.folder)
        self.checkpoint = CheckpointFolder(run.folder)
        self._log = log

    @property
    def loaded_checkpoint(self) -> Any:
        if self.checkpoint.saved_pass() is None:
            return None
        ray = sys.modules.get("ray.tune") or sys.modules["ray.train"]
        return ray.Checkpoint.from_directory(self.checkpoint.path)

    def report(self, metrics: Mapping[str, Any], checkpoint: Any = None) -> None:
        if checkpoint is not None:
            # It usually lies in a temporary folder that goes as soon as this returns.
            with checkpoint.as_directory() as folder:
                self.checkpoint.stage_copy(folder)
        self._log(metrics, checkpoint is not None)
