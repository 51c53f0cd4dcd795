"""`tuner serve`: Ray, the scheduler and the web application in one process."""

import contextlib
import fcntl
import ipaddress
import logging
import os
import secrets
import shutil
import signal
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil
import uvicorn

from tuner import store
from tuner.engines.ray import joining
from tuner.engines.ray.cluster import Cluster, start_ray
from tuner.errors import InputError
from tuner.service.app import create_app
from tuner.service.client import token_from_environment
from tuner.service.scheduler import Scheduler
from tuner.service.submissions import Home

_SHORTEST_SAFE_TOKEN = 16

_log = logging.getLogger("tuner")


@dataclass(frozen=True)
class Options:
    host: str
    port: int
    directory: Path
    address: str | None
    ray_port: int | None
    node_ip: str | None
    cpus: int | None
    gpus: int | None
    sweeps: int
    workers: int | None
    max_upload_mb: int
    dashboard_url: str | None


def serve(options: Options) -> None:
    """Until Ctrl-C or SIGTERM."""
    home = Home(options.directory)
    # uvicorn raises the signal again when it has stopped, and there is more to do then.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        listener = stack.enter_context(_listen(options.host, options.port))
        stack.enter_context(_sole_use(home))
        token = os.environ["TUNER_TOKEN"] = _token(home)
        cluster = stack.enter_context(_ray(options, listener.getsockname()[0]))
        scheduler = Scheduler(home, options.sweeps, options.workers)
        stack.callback(_wind_down, scheduler, options)
        threading.Thread(target=scheduler.run, name="scheduler", daemon=True).start()

        def dashboard(host: str) -> str | None:
            if options.dashboard_url or options.address:
                return options.dashboard_url or cluster.dashboard
            return f"http://{host}:{str(cluster.dashboard).rpartition(':')[2]}"

        app = create_app(scheduler, token, options.max_upload_mb << 20, dashboard)
        host = f"[{options.host}]" if ":" in options.host else options.host
        _log.info("Ray dashboard: %s", dashboard(host))
        _log.info("Serving %s at http://%s:%d", home.path, host, listener.getsockname()[1])
        config = uvicorn.Config(
            app, log_level="warning", lifespan="off", ws="none", timeout_graceful_shutdown=3
        )
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror or error).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}.") from None


@contextlib.contextmanager
def _sole_use(home: Home) -> Iterator[None]:
    try:
        home.private.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (home.private / "lock").open("w")
    except OSError as error:
        raise InputError(f"Cannot keep sweeps in {home.path}: {error.strerror}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another server is using {home.path}. Give another --dir.") from None
        for unfinished in home.private.glob("upload-*"):
            shutil.rmtree(unfinished)
        yield


def _token(home: Home) -> str:
    if token := token_from_environment():
        if len(token) < _SHORTEST_SAFE_TOKEN:
            _log.warning("warning: TUNER_TOKEN is short, and whoever guesses it can run code.")
        return token
    file = home.private / "token"
    if not (file.exists() and file.read_text().strip()):
        file.touch(mode=0o600)
        file.write_text(secrets.token_hex(24) + "\n")
    _log.info("TUNER_TOKEN is not set, so the token is the one in %s", file)
    return file.read_text().strip()


def _ray(options: Options, bound: str) -> Cluster:
    if options.address:
        return start_ray(options.address, {"job_name": "tuner serve"})
    joining.use_shared_token()
    ip = options.node_ip or (_own_ip() if ipaddress.ip_address(bound).is_unspecified else bound)
    port = _ray_port(bound, options.ray_port)
    os.environ["RAY_GCS_SERVER_PORT"] = str(port)
    _log.info("Starting Ray.")
    cluster = start_ray(
        labels={"job_name": "tuner serve"},
        num_cpus=options.cpus,
        num_gpus=options.gpus,
        include_dashboard=True,
        dashboard_host=bound,
        _node_ip_address=ip,
    )
    address = joining.host_and_port(ip, port)
    joining.Head.reach(address).publish_version()
    _log.info("To add a machine: tuner worker --address %s", address)
    return cluster


def _ray_port(host: str, wanted: int | None) -> int:
    try:
        probe = _listen(host, wanted or joining.DEFAULT_PORT)
    except InputError:
        if wanted:
            raise
        probe = _listen(host, 0)
    with probe:
        return int(probe.getsockname()[1])


def _own_ip() -> str:
    """That of the first interface which is up and is not loopback."""
    up = {name for name, status in psutil.net_if_stats().items() if status.isup}
    for name, addresses in psutil.net_if_addrs().items():
        for one in addresses if name in up else ():
            if one.family == socket.AF_INET and not ipaddress.ip_address(one.address).is_loopback:
                return one.address
    return "127.0.0.1"


def _wind_down(scheduler: Scheduler, options: Options) -> None:
    """On a Ray that outlives the server, its sweeps do too."""
    running = scheduler.close()
    if running and not options.address:
        _log.info("Stopping the running sweeps. The next server resumes them.")
        with ThreadPoolExecutor(len(running)) as pool:
            list(pool.map(store.request_stop, running))
