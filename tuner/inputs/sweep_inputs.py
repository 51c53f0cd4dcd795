"""The learners and the data of a sweep, made ready once, before any worker starts."""

import contextlib
import logging
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainables import DataError, SettingError
from tuner.config import Sweep
from tuner.config.data import located
from tuner.errors import InputError


@dataclass
class SweepInputs:
    sweep: Sweep
    data: Any
    data_paths: dict[str, Path]

    @classmethod
    def prepare(cls, sweep: Sweep, note: Callable[[str], None]) -> "SweepInputs":
        """Raises `InputError` if the data cannot be used."""
        declared = sweep.specs[0].data
        data, paths = located(sweep.settings.data, declared, sweep.folder)
        if declared:
            try:
                with _remarks_to(note):
                    data = declared.load(data)
            except (DataError, SettingError) as error:
                raise InputError(str(error)) from None
        for objective in sweep.objectives:
            if reason := getattr(data, "unavailable", {}).get(objective.name):
                raise InputError(f"metric: this data gives no {objective.name}: {reason}")
        return cls(sweep, data, paths)

    @classmethod
    def for_workers(cls, sweep: Sweep, note: Callable[[str], None]) -> "SweepInputs":
        """Also refuses a function from Python that cannot travel."""
        try:
            pickle.dumps(sweep.targets)
        except SettingError as error:
            raise InputError(str(error)) from None
        return cls.prepare(sweep, note)

    def release_data(self) -> Any:
        """Hand the data over, so that the driver need not hold a second copy."""
        data, self.data = self.data, None
        return data


@contextlib.contextmanager
def _remarks_to(note: Callable[[str], None]) -> Iterator[None]:
    class Forward(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.getMessage())

    logger, handler = logging.getLogger("trainables"), Forward(logging.WARNING)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
