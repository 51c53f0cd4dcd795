"""The errors that reach a user as one message, with no traceback."""

from typing import Any


class TunerError(Exception):
    """The sweep broke. The command exits with `exit_code`."""

    exit_code = 1


class InputError(TunerError, ValueError):
    """A file, flag or folder that the user gave is wrong."""

    exit_code = 2


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, SIGTERM or `tuner stop` ended the sweep. `result` holds what it has so far."""

    def __init__(self, result: Any) -> None:
        super().__init__(f"interrupted; tuner.resume({str(result.path)!r}) goes on")
        self.result = result
