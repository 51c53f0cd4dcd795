"""The best configurations, as sweep files that `tuner run` takes or as arguments."""

import contextlib
import io
import json
import shlex
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from tuner.config.document import to_yaml
from tuner.errors import InputError, TunerError
from tuner.folders import own_files
from tuner.records import Trial, run_id
from tuner.result import Result
from tuner.usercode.commands import program_arguments

# The keys that decide a trial's numbers, apart from its parameters.
_CARRIED = (
    *("name", "folder", "trainable", "program", "command", "data", "metric", "metrics"),
    *("passes", "seed", "seeds", "divergence", "resources"),
    *("workdir", "inputs", "isolate", "resumable"),
)


def chosen(result: Result, top: int | None = None) -> list[Trial]:
    """The best `top`; by default the winner, or the whole front of several objectives."""
    if not result.sweep.objective.name:
        raise TunerError(f"{result.stored.folder} has no `metric`, so no trial is the best.")
    if result.best is None:
        raise TunerError(f"{result.stored.folder} has no complete trial, so nothing to export.")
    if top:
        return result.ranking[:top]
    return result.front if result.sweep.objectives[1:] else [result.best]


def as_sweep_file(result: Result, trial: Trial) -> dict[str, Any]:
    sweep = result.sweep
    file = {key: sweep.source[key] for key in _CARRIED if key in sweep.source}
    if isinstance(file.get("data"), dict) and isinstance(file["data"].get("path"), str):
        file["data"] = {**file["data"], "path": _anchored(result, file["data"]["path"])}
    params = dict(trial.params)
    if isinstance(file.get("trainable"), list):
        file["trainable"] = params.pop("trainable")
    outcome: dict[str, Any] = {"trial": trial.number, "search_value": trial.value}
    if trial is result.best and result.confirmation:
        outcome["confirmed"] = result.confirmation.record()
    if trial is result.best and result.test:
        outcome["test"] = result.test
    entries = _constants(params, sweep.source.get("parameters") or {})
    return {**file, "parameters": entries, "result": outcome}


def export(result: Result, top: int | None = None, form: str = "yaml") -> str:
    """`form` is yaml, json or args. With `top` or several objectives, a list."""
    trials = chosen(result, top)
    if form == "args":
        return "".join(shlex.join(_arguments(result, trial)) + "\n" for trial in trials)
    exported = [as_sweep_file(result, trial) for trial in trials]
    content = exported if top or result.sweep.objectives[1:] else exported[0]
    return json.dumps(content, indent=2) + "\n" if form == "json" else to_yaml(content)


def weights(result: Result) -> bytes:
    """The winner's weights on the search's seed, as an .npz archive that holds no pickle."""
    import zipfile

    import numpy as np

    from trainables import states

    winner, folder = chosen(result)[0], result.stored.folder
    arrays = {}
    for run in (run_id(winner.number, "winner", winner.seed), winner.id):
        with contextlib.suppress(OSError, ValueError, EOFError, LookupError, zipfile.BadZipFile):
            arrays = dict(states.named_arrays(states.load(folder.weights(run))["weights"]))
    if not arrays:
        none_kept = result.sweep.settings.keep_checkpoints == 0
        why = "keep_checkpoints is 0" if none_kept else "its trainable saved none, or they are gone"
        instead = " Its files come from --files." if winner.path else ""
        raise InputError(f"{folder} has no weights for trial {winner.number}: {why}.{instead}")
    buffer = io.BytesIO()
    # `np.savez` would mistake an array called `file` for its own argument.
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                np.save(entry, array, allow_pickle=False)
    return buffer.getvalue()


def files(result: Result, top: int | None = None) -> dict[str, Path]:
    """Return the files that the winner wrote, by their names in an export.

    With `top` or several objectives, each trial's files are under trial-N/.
    """
    trials, several = chosen(result, top), top or result.sweep.objectives[1:]
    found = {}
    for trial in trials:
        for path in own_files(trial.path) if trial.path else ():
            name = path.relative_to(trial.path or "").as_posix()
            found[f"trial-{trial.number}/{name}" if several else name] = path
    if not found:
        capped = " Code that `passes` cuts off never gets to its end."
        raise InputError(
            f"{result.stored.folder} has no files of trial {trials[0].number}. A run keeps what it "
            "writes to ${trial_dir}, or with `workdir: trial` to its working directory. A "
            f"learner's weights come from --weights.{capped * bool(result.sweep.settings.passes)}"
        )
    return found


def file_caveats(result: Result, top: int | None, names: Collection[str]) -> Iterator[str]:
    """Yield the ways in which the exported files, called `names`, may not be what one expects."""
    objective, settings = result.sweep.objective, result.sweep.settings
    if top or result.sweep.objectives[1:]:
        folders = {name.partition("/")[0] for name in names}
        if missing := [t.number for t in chosen(result, top) if f"trial-{t.number}" not in folders]:
            yield f"No files are kept of trials {missing}: `keep_files` is {settings.keep_files}."
    if objective.summary != "last":
        yield (
            f"The score is a summary ({objective.summary}) of all passes. The files are as the run "
            "left them, so its last model may score otherwise."
        )
    if settings.seeds > 1:
        yield f"The score is a mean over seeds. The files are those of seed {settings.seed}."


def _arguments(result: Result, trial: Trial) -> list[str]:
    """Return the arguments that a program got. Other code gets none, so list its parameters."""
    target = result.sweep.targets[0]
    if target.trainable is None:
        folder = trial.path or Path("${trial_dir}")
        return program_arguments(target, trial.params, trial.seed, folder)
    return [f"--{name}={value}" for name, value in result.sweep.space.flatten(trial.params).items()]


def _anchored(result: Result, path: str) -> str:
    return path if path.startswith("~") else str(result.sweep.folder / path)


def _constants(params: dict[str, Any], entries: dict[str, Any]) -> dict[str, Any]:
    """Bare values, except for groups and for mappings, which would be read as ranges."""
    return {
        name: {"parameters": _constants(value, entries[name]["parameters"])}
        if "parameters" in entries[name]
        else {"value": value}
        if isinstance(value, dict)
        else value
        for name, value in params.items()
    }
