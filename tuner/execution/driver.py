"""One run of a sweep on Ray, from an open folder to its last record."""

import contextlib
import importlib
import io
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tuner.config import Sweep
from tuner.engines.ray.cluster import is_connected, start_ray
from tuner.errors import TunerError
from tuner.execution.dispatcher import Dispatcher
from tuner.execution.jobs import Plan
from tuner.execution.materials import Materials
from tuner.execution.placement import Capacity, place
from tuner.execution.shipment import Shipment
from tuner.observer import Observer
from tuner.store import Writer


def drive(
    sweep: Sweep,
    materials: Materials,
    writer: Writer,
    observers: Sequence[Observer],
    workers: int | None,
    address: str | None,
    dashboard: bool,
) -> None:
    """Run what the sweep still lacks. The log's last record then says how it ended."""

    def note(message: str) -> None:
        for observer in observers:
            observer.note(message)

    stored, folder = writer.stored, writer.folder
    floors = getattr(materials.data, "floors", {})
    writer.session(workers=workers, floors=dict(floors))
    writer.commit()
    try:
        with contextlib.ExitStack() as stack:
            signalled = stack.enter_context(_signals_noted())

            def must_stop() -> bool:
                return signalled() or folder.stop_request.exists()

            stack.enter_context(_chatter_logged(writer))
            archive = Path(stack.enter_context(TemporaryDirectory(prefix="tuner-")), "files.zip")
            joins = address not in (None, "", "local") and not is_connected()
            shipment = Shipment.pack(sweep, archive, note) if joins else None
            with _descriptors_logged(writer):
                cluster = start_ray(
                    address,
                    {"job_name": sweep.name, "folder": str(folder.path)},
                    dashboard_on_demand=True,
                    meanwhile=lambda: _import_ahead(sweep),
                    include_dashboard=None if dashboard else False,
                    runtime_env={"working_dir": str(archive)} if shipment else None,
                )
            stack.enter_context(cluster)
            if must_stop():
                raise KeyboardInterrupt
            from tuner.execution.tune_loop import run_on_tune

            request, sizer = place(
                sweep,
                materials.specs,
                materials.data,
                stored.budget,
                workers,
                Capacity.of_ray(),
                note,
            )
            for observer in observers:
                observer.connected(cluster.dashboard, sizer.workers)
            tested = any(spec.tested for spec in materials.specs)
            dispatcher = Dispatcher(writer, sizer, observers, tested=tested)
            finished = run_on_tune(
                dispatcher,
                Plan.of(sweep),
                materials,
                shipment,
                request,
                must_stop,
                lambda: Capacity.of_ray().share(request, workers),
            )
            writer.finish("finished" if finished else "interrupted", dispatcher.reason)
            writer.commit()
    except (TunerError, KeyboardInterrupt) as error:
        with contextlib.suppress(TunerError):
            broken = isinstance(error, TunerError)
            writer.finish("broken" if broken else "interrupted", str(error) or None)
            writer.commit()
        if isinstance(error, TunerError):
            raise


def _import_ahead(sweep: Sweep) -> None:
    """Ray's start is mostly a wait, so load the heavy libraries that come next."""
    importlib.import_module("tuner.execution.tune_loop")
    if sweep.settings.method not in ("grid", "random"):
        importlib.import_module("tuner.search.optuna_sampler")


@contextlib.contextmanager
def _signals_noted() -> Iterator[Callable[[], bool]]:
    """The first Ctrl-C or SIGTERM asks the sweep to stop. A second stops waiting for it."""
    caught: list[int] = []

    def handle(number: int, _: object) -> None:
        caught.append(number)
        if caught.count(signal.SIGINT) > 1:
            raise KeyboardInterrupt

    in_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main else ()
    previous = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def _chatter_logged(writer: Writer) -> Iterator[None]:
    """Ray prints and logs freely. Observers hold the real streams."""

    class Log(io.TextIOBase):
        def write(self, text: str) -> int:
            # Ray's log is not worth stopping a sweep for.
            with contextlib.suppress(OSError, TunerError), writer.open_chatter() as file:
                file.write(text)
            return len(text)

        def fileno(self) -> int:
            return 2  # Ray hands this to faulthandler

    log = Log()
    with contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
        yield


@contextlib.contextmanager
def _descriptors_logged(writer: Writer) -> Iterator[None]:
    """Catches Ray's native code too, and keeps its processes from holding the user's pipes open."""
    with writer.open_chatter() as log:
        real = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in real:
                os.dup2(log.fileno(), descriptor)
            yield
        finally:
            for descriptor, copy in real.items():
                os.dup2(copy, descriptor)
                os.close(copy)
