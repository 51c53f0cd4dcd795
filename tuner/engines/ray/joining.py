"""Looks at a running cluster before joining it. Ray would wait for minutes to report a mistake."""

import os
import platform
import socket
from dataclasses import dataclass
from typing import Any

from tuner.errors import InputError, TunerError
from tuner.version import __version__

DEFAULT_PORT = 6379
_CONNECT_SECONDS = 5
_VERSION_KEY = b"tuner/version"


class Unreachable(TunerError):
    """Nothing answers, which may change."""


def use_shared_token() -> None:
    """TUNER_TOKEN is Ray's token too, unless Ray has been given its own."""
    token = os.environ.get("TUNER_TOKEN", "").strip()
    if token and not {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"} & set(os.environ):
        os.environ["RAY_AUTH_TOKEN"] = token


@dataclass(frozen=True)
class Head:
    """A cluster's head, which has accepted our token and runs our versions."""

    address: str
    local_ip: str
    """This machine's address, as the head sees it."""
    gcs: Any

    @classmethod
    def reach(cls, given: str) -> "Head":
        address, local_ip = knock(given)
        head = cls(address, local_ip, _client(address, given))
        head._check_versions(given)
        return head

    def has_node_here(self) -> bool:
        from ray._private import services

        nodes = self.gcs.get_all_node_info(timeout=_CONNECT_SECONDS * 6)
        alive = {id.hex() for id, node in nodes.items() if node.state == node.ALIVE}
        return bool(alive & services.find_node_ids())  # type: ignore[no-untyped-call]

    def publish_version(self) -> None:
        self.gcs.internal_kv_put(_VERSION_KEY, __version__.encode(), True)

    def _check_versions(self, given: str) -> None:
        import ray
        from ray._common.usage.usage_lib import get_cluster_metadata

        theirs = get_cluster_metadata(self.gcs) or {}
        published = self.gcs.internal_kv_get(_VERSION_KEY)
        # Ray's own switch, for a cluster whose Pythons differ in their last number.
        places = 2 if os.environ.get("RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL") == "minor" else 3
        versions = [
            ("Ray", theirs.get("ray_version"), ray.__version__, None),
            ("Python", theirs.get("python_version"), platform.python_version(), places),
            ("tuner", published and published.decode(), __version__, None),
        ]
        for name, there, here, count in versions:
            if there and there.split(".")[:count] != here.split(".")[:count]:
                raise TunerError(
                    f"Version mismatch: the cluster at {given} runs {name} {there}, and this "
                    f"machine has {name} {here}. Install the same version on every machine."
                )


def knock(given: str) -> tuple[str, str]:
    """The address in numbers, and this machine's own on the way there."""
    host, port = _located(given)
    try:
        with socket.create_connection((host, port), _CONNECT_SECONDS) as probe:
            return host_and_port(probe.getpeername()[0], port), probe.getsockname()[0]
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise Unreachable(f"No Ray answers at {given}: {cause}.") from None


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _located(given: str) -> tuple[str, int]:
    if given == "auto":
        from ray._private import services

        try:
            given = services.canonicalize_bootstrap_address(given) or ""
        except ConnectionError:
            raise Unreachable("No Ray is running on this machine. Give its HOST:PORT.") from None
    if "://" in given:
        raise InputError(
            f"--address takes the HOST:PORT of Ray's head (usually port {DEFAULT_PORT}), not "
            f"{given}. The URL of `tuner serve` goes in --server."
        )
    host, colon, port = given.rpartition(":")
    if not colon:
        return given, DEFAULT_PORT
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(f"--address must be HOST:PORT, not {given}.")
    return host.strip("[]"), int(port)


def _client(address: str, given: str) -> Any:
    from ray._private.authentication.authentication_token_setup import (
        ensure_token_if_auth_enabled,
    )
    from ray._raylet import GcsClient  # type: ignore[attr-defined]
    from ray.exceptions import AuthenticationError

    try:
        ensure_token_if_auth_enabled(create_token_if_missing=False)
        client = GcsClient(address=address)
        client.internal_kv_get(_VERSION_KEY, timeout=_CONNECT_SECONDS * 6)
    except AuthenticationError:
        raise InputError(
            f"The cluster at {given} did not accept this machine's token. Set TUNER_TOKEN to the "
            "server's, or RAY_AUTH_TOKEN to that of a Ray that was started by other means."
        ) from None
    except Exception:
        raise Unreachable(
            f"What answers at {given} is not Ray's head, whose usual port is {DEFAULT_PORT}."
        ) from None
    return client
