"""One trial in this process, without Ray."""

import contextlib
import dataclasses
import math
import sys
from typing import Any

from tuner.config import Params, Sweep
from tuner.config.space import Dimension
from tuner.execution.group import Bench
from tuner.execution.guards import threads_capped
from tuner.execution.jobs import Ended, Job, Passes, Plan
from tuner.execution.materials import Materials
from tuner.execution.runner import Runner
from tuner.records import Row, Trial


def default_params(sweep: Sweep, materials: Materials) -> Params:
    """A searched parameter takes the learner's default, or else the middle of its range."""
    constants = {d.name: d.domain.middle() for d in sweep.space.dimensions if not d.searched}
    spec = materials.specs[0]
    preset = {"preset": constants["preset"]} if spec.presets and "preset" in constants else {}
    defaults = {"trainable": spec.name} if materials.specs[1:] else {}
    defaults |= spec.resolve(preset)

    def choose(dimension: Dimension) -> Any:
        if dimension.searched and dimension.name in defaults:
            return defaults[dimension.name]
        return dimension.domain.middle()

    return sweep.space.build(choose)


def run_here(sweep: Sweep, materials: Materials, params: Params) -> Trial:
    """The trial with its history. What it prints goes to standard error."""
    plan = dataclasses.replace(Plan.of(sweep), rule=None, checkpoint_every=None)
    resources = sweep.settings.resources
    bench = Bench(plan, materials.data, "cuda" if _uses_gpu(sweep, materials) else "cpu")
    history: list[Row] = []
    trial = Trial(0, params, sweep.settings.seed)
    with threads_capped(resources.cpu if resources else 1), contextlib.redirect_stdout(sys.stderr):
        for messages in Runner(bench).run([Job(trial)]):
            for message in messages:
                if isinstance(message, Passes):
                    history[message.first :] = map(_as_stored, message.rows)
                elif isinstance(message, Ended):
                    trial = message.run
    return dataclasses.replace(trial, history=history)


def _uses_gpu(sweep: Sweep, materials: Materials) -> bool:
    resources = sweep.settings.resources
    if not (resources.gpu if resources else materials.specs[0].gpu_from == 1):
        return False
    import torch

    return torch.cuda.is_available()


def _as_stored(row: Row) -> Row:
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}
