"""Copies what TensorBoard's writers and Lightning's CSVLogger are given, on its way to their files.

Trials that run at once share a log folder, and can even share a file name, so the files do not say
whose value is whose. They are also flushed late. Programs load this file under their own
interpreter, so it needs only the standard library.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

TENSORBOARD_WRITERS = (
    "tensorboard.summary.writer.event_file_writer",
    "tensorboardX.event_file_writer",
)
CSV_LOGGERS = ("lightning.fabric.loggers.csv_logs", "lightning_fabric.loggers.csv_logs")
_LONGEST_SCALAR_EVENT = 2000


def watch_tensorboard(on_event: Callable[[bytes], None], module: ModuleType) -> None:
    """Call `on_event` with each serialised event, and with no bytes when a writer is made."""
    writer = module.EventFileWriter
    create, add_event = writer.__init__, writer.add_event

    def create_and_say_so(*args: object, **options: object) -> None:
        create(*args, **options)
        on_event(b"")

    def add_and_copy(self: object, event: Any) -> None:
        add_event(self, event)
        if event.ByteSize() <= _LONGEST_SCALAR_EVENT:
            on_event(event.SerializeToString())

    writer.__init__, writer.add_event = create_and_say_so, add_and_copy


def watch_csv_logger(
    on_row: Callable[[Mapping[str, Any], int | None], None], module: ModuleType
) -> None:
    """Call `on_row` with each row and its step, and with an empty row when a logger is made."""
    logger = module.CSVLogger
    create, log_metrics = logger.__init__, logger.log_metrics

    def create_and_say_so(*args: object, **options: object) -> None:
        create(*args, **options)
        on_row({}, None)

    def log_and_copy(self: object, metrics: Mapping[str, Any], step: int | None = None) -> None:
        log_metrics(self, metrics, step)
        # The other ranks of a distributed run are called too, and write nothing.
        if not getattr(module.rank_zero_only, "rank", 0):
            on_row(metrics, step)

    logger.__init__, logger.log_metrics = create_and_say_so, log_and_copy
