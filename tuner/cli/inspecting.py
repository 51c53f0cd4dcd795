"""Commands that read a sweep, finished or running: status, list, trials, logs and export."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from tuner import api, store
from tuner.cli.arguments import Directory, refuse_existing, remark, say, write_new
from tuner.cli.running import describe
from tuner.errors import InputError
from tuner.reporting import export as exporting
from tuner.reporting import tables
from tuner.result import Result

_LAST_LINES = 20


def status(directory: Directory = None) -> None:
    """Say whether a sweep is running, and how far it has come."""
    result = _load(directory)
    say(f"{result.stored.folder}: {result.status}\n{describe(result)}")


def list_sweeps() -> None:
    """List the sweeps in ./sweeps, the latest first."""
    rows = []
    for folder in store.all_folders():
        try:
            result = Result(store.read(folder))
        except InputError as error:
            remark(str(error))
            continue
        done = len(result.records) - result.counts["running"]
        best = result.best and result.best.value
        metric = ", ".join(objective.name for objective in result.sweep.objectives)
        progress = f"{done}/{result.stored.budget}" if result.stored.budget else done
        created = result.stored.provenance.get("created")
        rows.append([folder.path.name, result.status, progress, metric, best, created])
    if rows:
        say(tables.text_table(["sweep", "status", "trials", "metric", "best", "started"], rows))
    else:
        remark("There is no sweep in ./sweeps.")


def trials(
    directory: Directory = None,
    history: Annotated[bool, typer.Option("--history", help="Give every pass.")] = False,
    form: Annotated[Literal["table", "json", "csv"], typer.Option("--format")] = "table",
) -> None:
    """List a sweep's trials."""
    sys.stdout.write(tables.trials(_load(directory), form, history=history))


def logs(
    directory: Directory = None,
    trial: Annotated[int | None, typer.Option(help="Default: the end of each one's.")] = None,
) -> None:
    """Show what trials printed, and why they failed."""
    result = _load(directory)
    folder = result.stored.folder
    chosen = [record for record in result.records if trial in (None, record.number)]
    if trial is not None and not chosen:
        raise InputError(f"{folder} has no trial {trial}. It has {len(result.records)}, from 0.")
    for record in chosen:
        lines = folder.read_output(record.id).splitlines()
        if lines or record.state == "failed" or trial is not None:
            outcome = f"{record.state}: {record.reason}" if record.reason else record.state
            shown = lines[-_LAST_LINES:] if trial is None else lines
            say("\n".join([f"--- trial {record.number}, {outcome}", *shown]))
    if trial is None:
        remark(f"Trials that printed nothing are left out. Ray's own log is {folder}/logs/ray.log.")


def export(
    directory: Directory = None,
    top: Annotated[int | None, typer.Option(min=1, help="Give a list of the best few.")] = None,
    form: Annotated[Literal["yaml", "json", "args"], typer.Option("--format")] = "yaml",
    weights: Annotated[Path | None, typer.Option(help="Write the winner's weights (.npz).")] = None,
    optuna: Annotated[Path | None, typer.Option(help="Write an Optuna journal file.")] = None,
) -> None:
    """Give the best configuration as a sweep file, or write its weights."""
    result = _load(directory)
    if weights:
        write_new(weights, exporting.weights(result))
        remark(f"Wrote {weights}. Read it with numpy.load.")
    if optuna:
        from tuner.search.study import write_journal

        refuse_existing(optuna)
        try:
            write_journal(result.sweep, result.records, optuna)
        except OSError as error:
            raise InputError(f"{optuna}: cannot be written: {error.strerror}.") from None
        remark(f"Wrote {optuna}. Open it with: optuna-dashboard {optuna}")
    if not (weights or optuna):
        sys.stdout.write(exporting.export(result, top, form))


def _load(directory: str | None) -> Result:
    result = api.load(directory)
    for note in result.stored.notes:
        remark(f"warning: {note}")
    return result
