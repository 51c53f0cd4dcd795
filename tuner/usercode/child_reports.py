"""Reads what a function's child processes report. They append it to a file, one line each."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_LOOK_SECONDS = 0.0001
"""Passes that come faster than this share one look, which would otherwise slow them."""


class ChildReports:
    """The first child to report creates the file, so a run without children pays nothing."""

    def __init__(self) -> None:
        self.path = f"{tempfile.gettempdir()}/tuner-reports-{os.urandom(12).hex()}"
        self._offset = 0
        self._looked = time.monotonic()

    def exist(self, surely: bool = False) -> bool:
        """Say whether a child has reported. Unless `surely`, the very last moment may be missed."""
        now = time.monotonic()
        if not (surely or self._offset or now - self._looked > _LOOK_SECONDS):
            return False
        self._looked = now
        return os.access(self.path, os.F_OK)

    def read(self) -> Iterator[dict[str, Any]]:
        """Yield the messages that are new and complete."""
        with Path(self.path).open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    yield json.loads(line)

    def close(self) -> None:
        if self.exist(surely=True):
            Path(self.path).unlink()
