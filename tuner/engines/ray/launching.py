"""Steers which processes a new Ray starts, and how.

This is Ray's private API, which is why pyproject.toml bounds Ray's version.
"""

import contextlib
import os
import re
import site
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Even with statistics off, Ray can send one report which says that they are off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Despite its name, this is what makes a node's address loopback unless one is given.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
# Ray's socket paths are about 70 bytes longer than its temporary folder's, and may not pass 107.
_LONGEST_TEMPORARY_PATH = 30
_REGISTRATION_SECONDS = 10
_DYING_SECONDS = 3


def temporary_folder() -> str:
    parent = os.environ.get("RAY_TMPDIR") or tempfile.gettempdir()
    name = f"ray-{os.getuid()}"
    return str(Path(parent if len(parent) + len(name) < _LONGEST_TEMPORARY_PATH else "/tmp", name))


def keep_to_given_addresses() -> None:
    """Ray would swap 127.0.0.1 for the address of the route to the internet.

    It read `LOCAL_ENVIRONMENT` when it was imported, which may have been before we ran.
    """
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


@dataclass
class Launch:
    """The processes of one node."""

    put_off: bool
    """Leave out the dashboard, and the monitor that feeds it, until `start_dashboard`."""
    logs: bool
    """Workers' output is forwarded to the driver, which takes a process of its own."""
    _started: list[psutil.Process] = field(default_factory=list)
    _node: Any = None

    @contextlib.contextmanager
    def steering(self, meanwhile: Callable[[], object] = lambda: None) -> Iterator[None]:
        """Around whatever starts the node."""
        from ray._private import utils
        from ray._private.node import Node

        start_raylet = Node.start_raylet

        def start_raylet_and_go_on(node: Any, *arguments: Any) -> None:
            self._node = node
            start_raylet(node, *arguments)
            meanwhile()
            _await_registration(node)

        skipped = ["start_api_server", "start_monitor"] if self.put_off else []
        skipped += [] if self.logs else ["start_log_monitor"]
        with self._confined(), contextlib.ExitStack() as stack:
            stack.enter_context(replaced(Node, "start_raylet", start_raylet_and_go_on))
            # It spends half a second importing what we depend on anyway.
            stack.enter_context(replaced(utils, "get_dashboard_dependency_error", lambda: None))
            for name in skipped:
                stack.enter_context(replaced(Node, name, lambda *_, **__: None))
            yield

    def start_dashboard(self) -> str:
        """Returns its host and port. It dies with the calling thread."""
        with self._confined():
            self._node.start_monitor()
            self._node.start_api_server(include_dashboard=True, raise_on_failure=True)
        self._started = self._family()  # its children are orphans by the time that it has died
        return str(self._node.webui_url)

    def end(self) -> None:
        """A node that is thrown away has nothing to save, so it is killed at once."""
        import ray
        from ray._private.node import Node

        kill = Node.kill_all_processes
        family = self._family()
        with replaced(Node, "kill_all_processes", lambda node, **_: kill(node, check_alive=False)):
            ray.shutdown()
        # Ray's agents and a worker in the middle of a long pass would outlive the shutdown.
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.kill()
        # `psutil.wait_procs` would wait for orphans to be reaped, which not every init does.
        give_up = time.monotonic() + _DYING_SECONDS
        for process in family:
            with contextlib.suppress(psutil.Error):
                while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < give_up:
                    time.sleep(0.005)

    def _family(self) -> list[psutil.Process]:
        family = list(self._started)
        for process in self._started:
            with contextlib.suppress(psutil.Error):
                family += process.children(recursive=True)
        return family

    def _confined(self) -> contextlib.AbstractContextManager[None]:
        """Keep the Ray that starts inside from asking cloud metadata addresses where it runs.

        Its API server does so, statistics on or off, unless ~/ray_bootstrap_config.yaml exists.
        So that process alone gets a private home with that file.
        """
        from ray._private import ray_constants, services

        home = Path(temporary_folder(), "api-server-home")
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
            self._started.append(psutil.Process(info.process.pid))
            return info

        return replaced(services, "start_ray_process", start)


def _await_registration(node: Any) -> None:
    """Ray looks only once a second. It also reports a node that never comes."""
    give_up = time.monotonic() + _REGISTRATION_SECONDS
    while time.monotonic() < give_up and not node.dead_processes():
        if any(id.hex() == node.node_id for id in node.get_gcs_client().get_all_node_info()):
            return
        time.sleep(0.02)


@contextlib.contextmanager
def replaced(owner: object, name: str, replacement: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        setattr(owner, name, original)
