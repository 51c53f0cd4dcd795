"""Reads what a function's child processes report. They append it to a file, one line each."""

import json
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any


class ChildReports:
    """The first child to report creates the file, so a run without children pays nothing."""

    def __init__(self) -> None:
        self.path = f"{tempfile.gettempdir()}/tuner-reports-{os.urandom(12).hex()}"
        self._offset = 0

    def exist(self) -> bool:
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
        if self.exist():
            Path(self.path).unlink()
