"""Commands that start and stop work: sweep, resume, run and stop."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from tuner import api, store
from tuner.cli.arguments import (
    Address,
    Assignments,
    Dashboard,
    Directory,
    File,
    Workers,
    remark,
    say,
)
from tuner.config.overrides import parse_assignments
from tuner.errors import Interrupted
from tuner.reporting import summary, tables
from tuner.result import Result

_LEADERS = 5


def sweep(
    file: File,
    out: Annotated[Path | None, typer.Option(help="Default: sweeps/<name>.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="The number of trials.")] = None,
    workers: Workers = None,
    assignments: Assignments = None,
    address: Address = None,
    dashboard: Dashboard = True,
) -> None:
    """Run a sweep."""
    overrides = parse_assignments(assignments or []) | ({"trials": trials} if trials else {})
    _follow(
        lambda: api.sweep(
            file,
            out=out,
            workers=workers,
            address=address,
            dashboard=dashboard,
            overrides=overrides,
        )
    )


def resume(
    directory: Directory = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Extend to this many in all.")] = None,
    workers: Workers = None,
    address: Address = None,
    dashboard: Dashboard = True,
) -> None:
    """Finish a sweep that was interrupted, or extend one."""
    _follow(
        lambda: api.resume(
            directory, trials=trials, workers=workers, address=address, dashboard=dashboard
        )
    )


def run(
    file: File,
    assignments: Assignments = None,
    form: Annotated[Literal["table", "json"], typer.Option("--format")] = "table",
) -> None:
    """Run one trial in this process, without Ray."""
    trial = api.run(file, overrides=parse_assignments(assignments or []))
    if form == "json":
        say(json.dumps(trial.record(history=True)))
    else:
        params = ", ".join(f"{name}={value}" for name, value in trial.params.items())
        outcome = f"value {trial.value}" if trial.state == "complete" else trial.reason
        say(f"{tables.curve(trial)}\n\n{params}\n{trial.state}: {outcome}")
    if trial.state != "complete":
        raise typer.Exit(1)


def stop(directory: Directory = None) -> None:
    """Stop a running sweep, so that it can be resumed."""
    folder = store.find(directory)
    if store.request_stop(folder):
        say(f"Stopped. To go on: tuner resume {shlex.quote(str(folder))}")
    else:
        remark(f"{folder} is not running.")


def describe(result: Result) -> str:
    """All that a person wants to know when a sweep ends, or while it runs."""
    where = shlex.quote(str(result.stored.folder))
    parts = [summary.ending(result)]
    if result.best:
        goals = " and ".join(map(summary.goal, result.sweep.objectives))
        heading = f"Ranked by {goals}"
        if result.confirmation:
            heading += ",\non a first set of fresh seeds; near-duplicates are skipped"
        parts.append(f"{heading}:\n{tables.leaders(result, _LEADERS)}")
    parts.append("\n".join(summary.verdict(result)))
    failed = [trial for trial in result.records if trial.state == "failed"]
    if failed:
        first = failed[0]
        line = f"Trial {first.number}: {str(first.reason).splitlines()[0]}"
        parts.append(
            f"{len(failed)} failed. {line if result.best else result.failure(first)}\n"
            f"See: tuner logs {where} --trial {first.number}"
        )
    parts += [f"WARNING: {warning}" for warning in result.warnings]
    parts.append("\n".join(f"Advice: {advice}" for advice in result.advice))
    steps = []
    if result.best and result.status != "running" and result.stored.folder.best.exists():
        steps.append(f"Best configuration: {result.stored.folder}/best.yaml")
    if result.status not in ("finished", "running"):
        steps.append(f"To go on: tuner resume {where}")
    elif result.best and result.status == "finished":
        again = f"tuner run {shlex.quote(f'{result.stored.folder}/best.yaml')}"
        second = f"tuner export {where}" if result.sweep.objectives[1:] else again
        steps.append(f"Next: tuner report {where}\n      {second}")
    return "\n\n".join(part for part in (*parts, "\n".join(steps)) if part)


def _follow(work: Callable[[], Result]) -> None:
    try:
        result = work()
    except Interrupted as interrupted:
        say(describe(interrupted.result))
        raise typer.Exit(130) from None
    say(describe(result))
    if result.best is None:
        raise typer.Exit(1)
