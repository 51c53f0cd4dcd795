"""Where learners keep what any process of this user may reuse."""

import os
from pathlib import Path

FOLDER_VARIABLE = "TUNER_CACHE_DIR"


def folder() -> Path:
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tuner")
    # Unlike Path's method, this does not raise for a user who has no home.
    return Path(os.path.expanduser(os.environ.get(FOLDER_VARIABLE) or usual))  # noqa: PTH111
