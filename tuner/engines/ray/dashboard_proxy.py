"""Holds the dashboard's port, and starts the dashboard when somebody first comes to it.

The dashboard is a dozen Python processes, which cost a short sweep more than its trials do.
"""

import contextlib
import logging
import select
import socket
import threading
from collections.abc import Callable

_PORTS = (*range(8265, 8315), 0)


class DashboardProxy:
    def __init__(self, start: Callable[[], str]) -> None:
        """`start` returns the host and port to which connections are then passed on."""
        self._start = start
        self._starting = threading.Lock()
        for port in _PORTS:
            with contextlib.suppress(OSError):
                self._listener = socket.create_server(("127.0.0.1", port))
                break
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._admit, name="dashboard", daemon=True).start()

    def __enter__(self) -> "DashboardProxy":
        return self

    def __exit__(self, *_: object) -> None:
        # Ray must not be shut down while it is adding processes.
        with self._starting, self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _admit(self) -> None:
        inside = None
        try:
            while True:
                visitor = self._listener.accept()[0]
                with self._starting:
                    if self._listener.fileno() < 0:
                        return
                    inside = inside or self._start()
                threading.Thread(target=_relay, args=(visitor, inside), daemon=True).start()
        except Exception as error:
            logging.getLogger("tuner").debug("The dashboard's port is closed: %s", error)
            self._listener.close()


def _relay(visitor: socket.socket, inside: str) -> None:
    host, _, port = inside.rpartition(":")
    with visitor, contextlib.suppress(OSError), socket.create_connection((host, int(port))) as to:
        ends = {visitor.fileno(): (visitor, to), to.fileno(): (to, visitor)}
        poll = select.poll()
        for descriptor in ends:
            poll.register(descriptor, select.POLLIN)
        while True:
            for descriptor, _ in poll.poll():
                source, sink = ends[descriptor]
                if not (chunk := source.recv(1 << 16)):
                    return
                sink.sendall(chunk)
