"""The Python API. The commands are thin layers over these functions."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tuner import config, store
from tuner.errors import InputError, Interrupted, TunerError
from tuner.observer import Observer
from tuner.records import Trial
from tuner.reporting.export import export
from tuner.reporting.progress import choose_progress
from tuner.result import Result

if TYPE_CHECKING:
    from tuner.execution.materials import Materials

Source = config.Source | Callable[..., Any]
Directory = str | os.PathLike[str] | None


def sweep(
    source: Source,
    *,
    out: Directory = None,
    workers: int | None = None,
    address: str | None = None,
    dashboard: bool = True,
    progress: bool = True,
    overrides: Mapping[str, Any] | None = None,
    **keys: Any,
) -> Result:
    """Run a sweep: a file, a shipped file's name, a dict, or a function with `parameters=...`.

    `overrides` and any other keywords act like `--set`. Raises `InputError` for a mistake,
    `TunerError` if the sweep breaks and `Interrupted` if it is stopped. If no trial completes,
    the result's `best` is None.
    """
    from tuner.execution import provenance
    from tuner.execution.materials import Materials

    display = choose_progress(progress)
    plan = planned(source, {**(overrides or {}), **keys}, display)
    materials = Materials.for_workers(plan, display.note)
    origin = provenance.collect(plan, materials.data_paths)
    folder = store.Folder.create(plan.name, None if out is None else Path(out))
    with store.Writer(folder, new=(plan, origin)) as writer:
        return _drive(plan, materials, writer, display, workers, address, dashboard)


def resume(
    directory: Directory = None,
    *,
    trials: int | None = None,
    workers: int | None = None,
    address: str | None = None,
    dashboard: bool = True,
    progress: bool = True,
    trainable: Callable[..., Any] | None = None,
) -> Result:
    """Finish a sweep, or extend it to `trials` in all. Give a notebook's function again."""
    from tuner.execution import provenance
    from tuner.execution.materials import Materials

    display = choose_progress(progress)
    with store.Writer(store.find(directory)) as writer:
        stored = writer.stored
        for note in stored.notes:
            display.note(note)
        if trials is not None:
            stored.check_budget(trials)
        if trials is None and stored.ending and stored.ending["status"] == "finished":
            return _conclude(writer, [])
        source = {**stored.sweep.source, **({"trainable": trainable} if trainable else {})}
        plan = config.load(source, name=f"{stored.folder}/sweep.yaml")
        materials = Materials.for_workers(plan, display.note)
        built_in = materials.specs[0].data is not None
        paths = materials.data_paths
        for warning in provenance.check_unchanged(
            stored.provenance, plan, paths, built_in=built_in
        ):
            display.note(warning)
        if trials is not None:
            writer.budget(trials)
        workers = workers or stored.session.get("workers")
        return _drive(plan, materials, writer, display, workers, address, dashboard)


def run(source: Source, *, overrides: Mapping[str, Any] | None = None, **keys: Any) -> Trial:
    """One trial in this process, without Ray, with its `history`."""
    from tuner.execution import local
    from tuner.execution.materials import Materials

    display = choose_progress(shown=True)
    plan = _load(source, {**(overrides or {}), **keys}, display)
    materials = Materials.prepare(plan, display.note)
    return local.run_here(plan, materials, local.default_params(plan, materials))


def load(directory: Directory = None) -> Result:
    """A sweep's result, finished or not: by its folder, by its name, or else the latest."""
    return Result(store.read(store.find(directory)))


def planned(source: Source, overrides: Mapping[str, Any], display: Observer) -> config.Sweep:
    """The sweep, which must say when it ends."""
    plan = _load(source, overrides, display)
    if plan.budget is None and plan.settings.timeout is None:
        raise InputError(f"{plan.name} does not say how many trials to run. Add --trials N.")
    return plan


def _load(source: Source, overrides: Mapping[str, Any], display: Observer) -> config.Sweep:
    plan = config.load({"trainable": source} if callable(source) else source, overrides)
    for warning in plan.warnings:
        display.note(warning)
    return plan


def _drive(
    plan: config.Sweep,
    materials: "Materials",
    writer: store.Writer,
    display: Observer,
    workers: int | None,
    address: str | None,
    dashboard: bool,
) -> Result:
    from tuner.execution.driver import drive
    from tuner.execution.gauges import Gauges
    from tuner.reporting.tensorboard import TensorBoard

    observers = [display, TensorBoard(), Gauges()]
    for observer in observers:
        observer.opened(writer.stored)
    try:
        drive(plan, materials, writer, observers, workers, address, dashboard)
    except BaseException:
        with contextlib.suppress(TunerError):
            _conclude(writer, observers)
        raise
    result = _conclude(writer, observers)
    if result.status == "interrupted":
        raise Interrupted(result)
    return result


def _conclude(writer: store.Writer, observers: Sequence[Observer]) -> Result:
    stored = store.read(writer.folder)
    stored.running = False  # the lock is our own
    for observer in observers:
        observer.closed(stored)
    result = Result(stored)
    if result.best:
        writer.best(export(result))
    return result
