"""Starts or joins Ray. Nothing else in the project calls `ray.init`."""

import contextlib
import logging
import os
import re
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from tuner.errors import TunerError

_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Even with statistics off, Ray can send one report which says that they are off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Despite its name, this is what makes every Ray process bind to loopback, on Linux too.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Ray's socket paths are about 70 bytes longer than its temporary folder's, and may not pass 107.
_LONGEST_TEMPORARY_PATH = 30
# Ray gives its agents a fixed time to start, which a busy machine or a cold disk can miss.
_TRIES = 3


@dataclass
class Cluster:
    """A connection to Ray. Closing it stops Ray only if `start_ray` started it."""

    dashboard: str | None
    owned: bool
    processes: tuple[psutil.Process, ...] = ()

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self.owned:
            return
        import ray

        self.owned = False
        family = list(self.processes)
        for process in self.processes:
            with contextlib.suppress(psutil.Error):
                family += process.children(recursive=True)
        ray.shutdown()
        # Ray's agents and a worker in the middle of a long pass would outlive the shutdown.
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()


def start_ray(
    address: str | None = None, labels: dict[str, str] | None = None, **options: Any
) -> Cluster:
    """Use this process's Ray, or join the one at `address`, or else start one on this machine.

    A Ray started here listens on loopback only and contacts nothing outside the machine.
    `labels` describe the job in the dashboard, and `options` go to `ray.init`.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        return Cluster(dashboard=None, owned=False)
    options = {"log_to_driver": False, "logging_level": logging.WARNING, **options}
    if not address:
        os.environ.update(_LOCAL_ENVIRONMENT)
        options.setdefault("_temp_dir", _temporary_folder())
    import ray

    options.setdefault("job_config", ray.job_config.JobConfig(metadata=labels))
    for tries_left in reversed(range(_TRIES)):
        started: list[psutil.Process] = []
        confinement = contextlib.nullcontext() if address else _confined(started)
        try:
            with _signal_handlers_kept(), confinement:
                context = ray.init(address or "local", **options)
            break
        except Exception as error:
            Cluster(None, owned=True, processes=tuple(started)).close()
            if not (tries_left and "timed out during startup" in str(error)):
                what = f"join Ray at {address}" if address else "start Ray"
                raise TunerError(f"Could not {what}: {error}") from None
    dashboard = f"http://{context.dashboard_url}" if context.dashboard_url else None
    return Cluster(dashboard, owned=True, processes=tuple(started))


def _temporary_folder() -> str:
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    name = f"ray-{os.getuid()}"
    return str(Path(parent if len(parent) + len(name) < _LONGEST_TEMPORARY_PATH else "/tmp", name))


@contextlib.contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """`ray.init` replaces the handler of SIGTERM, which is the caller's to choose."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextlib.contextmanager
def _confined(started: list[psutil.Process]) -> Iterator[None]:
    """Keep the Ray that starts inside from asking cloud metadata addresses where it runs.

    Its API server does so, statistics on or off, unless ~/ray_bootstrap_config.yaml exists. So
    that process alone gets a private home with that file. This is private API, which is why
    pyproject.toml bounds Ray's version.
    """
    from ray._private import ray_constants, services

    home = Path(_temporary_folder(), "api-server-home")
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    private = {"HOME": str(home), "PYTHONUSERBASE": site.getuserbase()}
    if not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ):
        private["RAY_AUTH_TOKEN_PATH"] = str(Path.home() / ".ray" / "auth_token")
    start_process = services.start_ray_process

    def start(command: list[str], process_type: str, *args: Any, **keywords: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_DASHBOARD:
            keywords["env_updates"] = {**(keywords.get("env_updates") or {}), **private}
        # On its one fixed port, a second sweep's agent could not serve logs to its dashboard.
        port = ray_constants.DEFAULT_DASHBOARD_AGENT_LISTEN_PORT
        command = [re.sub(rf"(listen.port)={port}\b", r"\1=0", word) for word in command]
        info = start_process(command, process_type, *args, **keywords)
        started.append(psutil.Process(info.process.pid))
        return info

    # Ray read this from the environment when it was imported, which may have been before we ran.
    ray_constants.ENABLE_RAY_CLUSTER = False
    services.start_ray_process = start
    try:
        yield
    finally:
        services.start_ray_process = start_process
