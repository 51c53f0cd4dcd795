"""Runs first in each Python process of a trial's program, to record what its loggers are given.

The interpreter may be another one than the sweep's, with no `tuner` installed. It imports none of
these libraries: it waits until the program does.
"""

from __future__ import annotations

import json
import os
import sys
from functools import partial, wraps
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

_HERE = Path(__file__).parent


def _ours(name: str) -> ModuleType:
    """One of tuner's stand-alone files, without the packages round it."""
    package = sys.modules.setdefault("_tuner", ModuleType("_tuner"))
    package.__path__ = [str(_HERE.parent), str(_HERE.parent.parent)]
    return import_module(f"_tuner.{name}")


def _send(source: str, **fields: object) -> None:
    _ours("report_line").send(source, **fields)


def _watch_wandb(wandb: ModuleType) -> None:
    runs = _ours("wandb_runs")
    params = json.loads(Path(os.environ["TUNER_PARAMS_FILE"]).read_bytes())
    real = json.loads(os.environ.get(_ours("wandb_real_runs").OPTIONS_VARIABLE, "null"))
    bridge = runs.Bridge(params, lambda row, step: _send("wandb", metrics=row, step=step), real)
    runs.attach(wandb, lambda: bridge)


def _send_event(event: bytes) -> None:
    _send("tensorboard", event=event.hex())


def _send_csv_row(row: object, step: int | None) -> None:
    _send("csv logger", metrics=row, step=step)


def _mute_other_ranks() -> None:
    """What they print joins standard error, which is logged but not read for metrics."""
    line = _ours("report_line")
    if line.rank() and os.environ.pop(line.CHANNEL_VARIABLE, None):
        os.dup2(2, 1)


def _watch_process_groups(c10d: ModuleType) -> None:
    """A process from `torch.multiprocessing.spawn` learns its rank only as it joins the group."""
    join = c10d.init_process_group

    @wraps(join)
    def join_and_mute(*args: object, **options: object) -> None:
        join(*args, **options)
        _mute_other_ranks()

    vars(c10d)["init_process_group"] = join_and_mute


def _run_original_sitecustomize() -> None:
    """Run the interpreter's own `sitecustomize`, which this file hides."""
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if Path(entry) != _HERE]
    _after_import = _ours("import_hooks").after_import
    _after_import("tuner", lambda module: _send("tuner"))
    _after_import("wandb", _watch_wandb)
    _mute_other_ranks()
    _after_import("torch.distributed.distributed_c10d", _watch_process_groups)
    _hooks = _ours("logger_hooks")
    for _name in _hooks.TENSORBOARD_WRITERS:
        _after_import(_name, partial(_hooks.watch_tensorboard, _send_event))
    for _name in _hooks.CSV_LOGGERS:
        _after_import(_name, partial(_hooks.watch_csv_logger, _send_csv_row))
    _ours("file_writes").install(_after_import)
    _ours("file_writes").list_in_file()
    _run_original_sitecustomize()
