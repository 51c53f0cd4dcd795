"""Starts or joins Ray. Nothing else in the project calls `ray.init`."""

import contextlib
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tuner.engines.ray import joining, launching
from tuner.engines.ray.dashboard_proxy import DashboardProxy
from tuner.engines.ray.node import Node
from tuner.errors import TunerError

# Ray gives its agents a fixed time to start, which a busy machine or a cold disk can miss.
_TRIES = 3


@dataclass
class Cluster:
    """A connection to Ray. Closing it stops Ray only if `start_ray` started it."""

    dashboard: str | None
    owned: bool
    _held: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.owned = False
        self._held.close()


def start_ray(
    address: str | None = None,
    labels: dict[str, str] | None = None,
    *,
    dashboard_on_demand: bool = False,
    meanwhile: Callable[[], object] = lambda: None,
    **options: Any,
) -> Cluster:
    """Use this process's Ray, or join the one at `address`, or else start one on this machine.

    A Ray started here listens on loopback only and contacts nothing outside the machine.
    `labels` describe the job in the dashboard, and `options` go to `ray.init`. With
    `dashboard_on_demand`, the dashboard has its address at once but starts at the first request.
    `meanwhile` is called while a new Ray's processes come up.
    """
    if is_connected():
        return Cluster(dashboard=None, owned=False)
    options = {"log_to_driver": False, "logging_level": logging.WARNING, **options}
    address = None if address == "local" else address
    if address:
        joining.use_shared_token()
    else:
        os.environ.update(launching.LOCAL_ENVIRONMENT)
    import ray

    launching.keep_to_given_addresses()
    options.setdefault("job_config", ray.job_config.JobConfig(metadata=labels))
    if address:
        return _join(address, options)
    options.setdefault("_temp_dir", launching.temporary_folder())
    tries_left = _TRIES
    while True:
        tries_left -= 1
        try:
            return _start(options, dashboard_on_demand, meanwhile)
        except Exception as error:
            if not (tries_left and "timed out during startup" in str(error)):
                raise TunerError(f"Could not start Ray: {error}") from None


def is_connected() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def node_resources() -> list[dict[str, float]]:
    """Returns the resources of each live node, or an empty list if Ray is not connected."""
    if not is_connected():
        return []
    return [node["Resources"] for node in sys.modules["ray"].nodes() if node["Alive"]]


def _start(options: dict[str, Any], on_demand: bool, meanwhile: Callable[[], object]) -> Cluster:
    unwanted = options.get("include_dashboard") is False
    launch = launching.Launch(put_off=on_demand or unwanted, logs=options["log_to_driver"])
    with contextlib.ExitStack() as held:
        held.callback(launch.end)
        with launch.steering(meanwhile):
            dashboard = _init("local", options)
        if on_demand and not unwanted:
            dashboard = held.enter_context(DashboardProxy(launch.start_dashboard)).address
        return Cluster(dashboard, True, held.pop_all())


def _join(address: str, options: dict[str, Any]) -> Cluster:
    import ray

    head = joining.Head.reach(address)
    with contextlib.ExitStack() as held:
        if not head.has_node_here():
            # A driver talks to the cluster through a node on its own machine.
            held.enter_context(Node(head.address, cpus=0, gpus=0))
        held.callback(ray.shutdown)
        try:
            dashboard = _init(head.address, options)
        except Exception as error:
            raise TunerError(f"Could not join Ray at {address}: {error}") from None
        return Cluster(dashboard, True, held.pop_all())


def _init(address: str, options: dict[str, Any]) -> str | None:
    """Returns the dashboard's address."""
    import ray

    with _signal_handlers_kept():
        url = ray.init(address, **options).dashboard_url
    return f"http://{url}" if url else None


@contextlib.contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """`ray.init` replaces the handler of SIGTERM, which is the caller's to choose."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
