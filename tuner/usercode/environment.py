"""The environment variables that a program gets, beside those that it inherits."""

import json
import os
from pathlib import Path
from typing import Any

from tuner.report_line import CHANNEL_VARIABLE
from tuner.usercode import wandb_runs
from tuner.usercode.commands import search_path
from tuner.usercode.run_context import FOLDER_VARIABLE
from tuner.usercode.target import Target


def program_variables(
    target: Target, seed: int, data: Any, params_file: Path, channel: Path, trial_dir: Path
) -> dict[str, str]:
    """Return the variables of one run. `tuner check` shows what this returns."""
    python_path = [str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
    if target.in_trial_dir:
        # `python -m` and relative entries would have looked in the sweep file's folder.
        entries = [*(python_path.pop() or "").split(os.pathsep), ""]
        python_path += dict.fromkeys(str(target.folder / entry) for entry in entries)
    variables = {
        "TUNER_SEED": str(seed),
        FOLDER_VARIABLE: str(trial_dir),
        "TUNER_PARAMS_FILE": str(params_file),
        CHANNEL_VARIABLE: str(channel),
        **wandb_runs.ENVIRONMENT,
        "WANDB_MODE": "disabled",
        "WANDB_SWEEP_ID": "tuner",
        "PWD": str(trial_dir if target.in_trial_dir else target.folder),
        "PATH": search_path(),
        "PYTHONPATH": os.pathsep.join(filter(None, python_path)),
        "PYTHONUNBUFFERED": "1",
    }
    if data is not None:
        variables["TUNER_DATA"] = str(data) if isinstance(data, str | Path) else json.dumps(data)
    return variables
