"""Runs first in each Python process of a trial's program, to hear `wandb` and TensorBoard.

The interpreter may be another one than the sweep's, with no `tuner` installed. It imports none of
these libraries: it waits until the program does.
"""

from __future__ import annotations

import json
import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

_HERE = Path(__file__).parent
_WRITERS = ("tensorboard.summary.writer.event_file_writer", "tensorboardX.event_file_writer")
_LONGEST_SCALAR_EVENT = 2000


def _ours(name: str) -> ModuleType:
    """One of tuner's stand-alone files, without the packages round it."""
    package = sys.modules.setdefault("_tuner", ModuleType("_tuner"))
    package.__path__ = [str(_HERE.parent), str(_HERE.parent.parent)]
    return import_module(f"_tuner.{name}")


def _send(source: str, **fields: object) -> None:
    _ours("report_line").send(source, **fields)


def _hear_wandb(wandb: ModuleType) -> None:
    runs = _ours("wandb_runs")
    params = json.loads(Path(os.environ["TUNER_PARAMS_FILE"]).read_bytes())
    bridge = runs.Bridge(params, lambda row, step: _send("wandb", metrics=row, step=step))
    runs.attach(wandb, lambda: bridge)


def _hear_tensorboard(module: ModuleType) -> None:
    """Copy each event on its way to the file.

    Trials that run at once share a log folder, and can even share a file name, so the files do
    not say whose event is whose. They are also flushed minutes late.
    """
    writer = module.EventFileWriter
    create, add_event = writer.__init__, writer.add_event

    def create_and_say_so(*args: object, **options: object) -> None:
        create(*args, **options)
        _send("tensorboard")

    def add_and_send(self: object, event: Any) -> None:
        add_event(self, event)
        if event.ByteSize() <= _LONGEST_SCALAR_EVENT:
            _send("tensorboard", event=event.SerializeToString().hex())

    writer.__init__, writer.add_event = create_and_say_so, add_and_send


def _run_the_shadowed_one() -> None:
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec is not None and spec.loader is not None:
        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if Path(entry) != _HERE]
    _after_import = _ours("import_hooks").after_import
    _after_import("tuner", lambda module: _send("tuner"))
    _after_import("wandb", _hear_wandb)
    for _name in _WRITERS:
        _after_import(_name, _hear_tensorboard)
    _ours("file_writes").install(_after_import)
    _ours("file_writes").list_in_file()
    _run_the_shadowed_one()
