"""What a learner raises when its user, not its author, has something to read."""

import difflib
from collections.abc import Iterable


class SettingError(ValueError):
    """A parameter or data option is unknown or illegal. `key` names it."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.key}: {self.problem}"


class DataError(ValueError):
    """A dataset cannot be used. The message names the file and the cause."""


class Diverged(ArithmeticError):
    """Ends the trial as `diverged`. The message says what stopped being finite."""


class Failed(RuntimeError):
    """Ends the trial as `failed`, with the message as the whole reason and no traceback."""


def hint(name: object, allowed: Iterable[str]) -> str:
    """A sentence that suggests the nearest allowed name, or lists them all if none is near."""
    options = list(allowed)
    nearest = difflib.get_close_matches(str(name).strip().lower(), options, n=1)
    if nearest:
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(options)}." if options else "There are none."
