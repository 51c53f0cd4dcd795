"""`tuner worker`: keeps this machine in a cluster, through restarts of its head."""

import contextlib
import logging
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from tuner.engines.ray import joining
from tuner.engines.ray.node import Node
from tuner.errors import InputError

_RETRY_SECONDS = 1

_log = logging.getLogger("tuner")


def work(address: str, cpus: int | None, gpus: int | None, ready_file: Path | None) -> None:
    """Until Ctrl-C or SIGTERM. A wrong token or version ends it."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if ready_file:
        ready_file.unlink(missing_ok=True)
    said = ""
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            try:
                joining.knock(address)  # far cheaper than a node that fails
                with Node(address, cpus, gpus) as node, _marked(ready_file):
                    offered = node.resources
                    _log.info("Joined %s with %g CPU and %g GPU.", address, *offered.values())
                    said = ""
                    node.wait()
                _log.info("Lost the cluster.")
            except joining.Unreachable as error:
                if str(error) != said:
                    _log.info("%s Waiting for it.", said := str(error))
            time.sleep(_RETRY_SECONDS)


@contextlib.contextmanager
def _marked(file: Path | None) -> Iterator[None]:
    try:
        if file:
            file.touch()
    except OSError as error:
        raise InputError(f"{file}: cannot be written: {error.strerror}.") from None
    try:
        yield
    finally:
        if file:
            file.unlink(missing_ok=True)
