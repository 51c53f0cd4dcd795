"""A real HTTP server with no Ray, so that whatever is submitted stays in its queue."""

import contextlib
import io
import socket
import threading
import zipfile

import httpx
import uvicorn

from benchmarks.inline import sweep_inline
from tests.toys import source
from tuner.service.app import create_app
from tuner.service.scheduler import Scheduler
from tuner.service.submissions import Home

TOKEN = "the-token-of-this-test"
LIMIT = 1 << 20
SWEEP = b"name: sent\ntrainable: train.py:fit\nmetric: loss\nparameters: {x: 1}\n"


def finished_sweep(folder):
    space = {"x": {"values": [0.1, 0.2, 0.3]}, "fault": {"values": [None, "raise"]}}
    return sweep_inline(source("Walk", space, method="grid", passes=3), folder)


@contextlib.contextmanager
def serving(path):
    """Gives a client that has the token."""
    home = Home(path)
    home.private.mkdir(parents=True, exist_ok=True)
    app = create_app(Scheduler(home, 2, 8), TOKEN, LIMIT, lambda host: f"http://{host}:8265")
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            headers = {"Authorization": f"Bearer {TOKEN}"}
            with httpx.Client(base_url=url, headers=headers, timeout=120) as client:
                client.app, client.url, client.home = app, url, home
                yield client
        finally:
            server.should_exit = True
            thread.join()


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def submit(client, sweep=SWEEP, files=None, **form):
    parts = {"sweep": ("mine.yaml", sweep)} | ({"files": ("files.zip", files)} if files else {})
    return client.post("/api/sweeps", files=parts, data=form)
