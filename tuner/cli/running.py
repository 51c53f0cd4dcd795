"""Commands that start work: sweep, resume and run."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import typer

from tuner import api
from tuner.cli.arguments import (
    Address,
    Assignments,
    Dashboard,
    Detach,
    Directory,
    Engine,
    File,
    Server,
    Workers,
    remark,
    say,
)
from tuner.cli.backends import RemoteBackend
from tuner.config.overrides import parse_assignments
from tuner.errors import InputError, Interrupted
from tuner.reporting import summary, tables
from tuner.reporting.outcome import describe
from tuner.result import Result


def sweep(
    file: File,
    out: Annotated[Path | None, typer.Option(help="Default: sweeps/<name>.")] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="The number of trials.")] = None,
    workers: Workers = None,
    assignments: Assignments = None,
    engine: Engine = None,
    address: Address = None,
    dashboard: Dashboard = True,
    server: Server = None,
    detach: Detach = False,
) -> None:
    """Run a sweep."""
    overrides = parse_assignments(assignments or []) | ({"trials": trials} if trials else {})
    if served := _served(server, detach, out=out, address=address, engine=engine == "local"):
        served.follow(served.submit(file, overrides, workers), detach)
        return
    _follow(
        lambda: api.sweep(
            file,
            out=out,
            workers=workers,
            engine=engine or "ray",
            address=address,
            dashboard=dashboard,
            overrides=overrides,
        )
    )


def resume(
    directory: Directory = None,
    trials: Annotated[int | None, typer.Option(min=1, help="Extend to this many in all.")] = None,
    workers: Workers = None,
    engine: Engine = None,
    address: Address = None,
    dashboard: Dashboard = True,
    server: Server = None,
    detach: Detach = False,
) -> None:
    """Finish a sweep that was interrupted, or extend one."""
    if served := _served(server, detach, address=address, engine=engine == "local"):
        served.follow(served.resume(directory, trials, workers), detach)
        return
    _follow(
        lambda: api.resume(
            directory,
            trials=trials,
            workers=workers,
            engine=engine,
            address=address,
            dashboard=dashboard,
        )
    )


def run(
    file: File,
    assignments: Assignments = None,
    form: Annotated[Literal["table", "json"], typer.Option("--format")] = "table",
) -> None:
    """Run one trial in this process."""
    trial, plan = api.run_with_sweep(file, parse_assignments(assignments or []))
    if form == "json":
        say(json.dumps(trial.record(history=True)))
    else:
        params = ", ".join(f"{name}={value}" for name, value in trial.params.items())
        params = "\n".join([params, *summary.schedule(plan.cells[0], trial)])
        outcome = f"value {trial.value}" if trial.state == "complete" else trial.reason
        names = [name for o in plan.objectives for name in (o.name, o.step) if name]
        say(f"{tables.curve(trial, names)}\n\n{params}\n{trial.state}: {outcome}")
    if trial.path:
        remark(f"Its files are in {trial.path}")
    if trial.state != "complete":
        raise typer.Exit(1)


def _served(server: str | None, detach: bool, **local_flags: object) -> RemoteBackend | None:
    if detach and not server:
        raise InputError("--detach needs a server: give --server, or set TUNER_SERVER.")
    for flag, value in local_flags.items():
        if server and value:
            raise InputError(f"--{flag} cannot go with a server. To run here, add --server ''.")
    return RemoteBackend(server) if server else None


def _follow(work: Callable[[], Result]) -> None:
    try:
        result = work()
    except Interrupted as interrupted:
        with contextlib.suppress(OSError):  # After SIGHUP there is no terminal to write to.
            say(describe(interrupted.result))
        raise typer.Exit(130) from None
    say(describe(result))
    if not result.counts["complete"] or (result.sweep.metric_constraints and not result.best):
        raise typer.Exit(1)
