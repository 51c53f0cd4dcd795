"""Runs commands with the recorder, which notes and refuses whatever would leave the machine."""

import os
from pathlib import Path

RECORDER = Path(__file__).parent / "recorder"


def python_path(*folders):
    """The inherited path stays, because it may select another version of Ray."""
    inherited = os.environ.get("PYTHONPATH")
    return os.pathsep.join(map(str, filter(None, [RECORDER, *folders, inherited])))


def recorded_environment(home, **variables):
    """Has none of the caller's settings for Ray. The record is the file `record` in `home`."""
    (home / "record").touch()
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "TUNER_TOKEN"))}
    own = {"PYTHONPATH": python_path(), "RECORDER_FILE": str(home / "record"), "HOME": str(home)}
    return kept | own | variables


def recorded(home):
    return (home / "record").read_text().splitlines()
