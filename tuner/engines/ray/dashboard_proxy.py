"""Holds the dashboard's port, and starts the dashboard at the first request.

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
    """Listens on loopback, and forwards each connection to the dashboard.

    The first connection calls `start`, which starts the dashboard and returns its host and port.
    """

    def __init__(self, start: Callable[[], str]) -> None:
        self._start = start
        self._starting = threading.Lock()
        for port in _PORTS:
            with contextlib.suppress(OSError):
                self._listener = socket.create_server(("127.0.0.1", port))
                break
        self.address = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, name="dashboard", daemon=True).start()

    def __enter__(self) -> "DashboardProxy":
        return self

    def __exit__(self, *_: object) -> None:
        # Ray must not be shut down while it is adding processes.
        with self._starting, self._listener, contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        target = None
        try:
            while True:
                client = self._listener.accept()[0]
                with self._starting:
                    if self._listener.fileno() < 0:
                        return
                    target = target or self._start()
                threading.Thread(target=_relay, args=(client, target), daemon=True).start()
        except Exception as error:
            logging.getLogger("tuner").debug("The dashboard's port is closed: %s", error)
            self._listener.close()


def _relay(client: socket.socket, target: str) -> None:
    host, _, port = target.rpartition(":")
    address = host.strip("[]"), int(port)
    with client, contextlib.suppress(OSError), socket.create_connection(address) as server:
        ends = {client.fileno(): (client, server), server.fileno(): (server, client)}
        poll = select.poll()
        for descriptor in ends:
            poll.register(descriptor, select.POLLIN)
        while True:
            for descriptor, _ in poll.poll():
                source, sink = ends[descriptor]
                if not (chunk := source.recv(1 << 16)):
                    return
                sink.sendall(chunk)
