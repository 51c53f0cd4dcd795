"""Machines made of Linux namespaces. They share a loopback network that leads nowhere else.

Each has its own name and home, and sees no other's files.
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
from ruamel.yaml import YAML

from tests.engines.recording import python_path

ROOT = Path(__file__).parents[2]
MACHINES = ("server", "cpu", "gpu", "laptop")
TOKEN = "a-token-for-the-test-lab"
URL = "http://server:8000"
PATIENCE = 240
# Holds the network, and gets pages for the test, which is outside it.
SWITCHBOARD = f"""
import fcntl, socket, struct, sys, json, urllib.request
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))  # ip link set lo up
print(flush=True)
for url in sys.stdin:
    request = urllib.request.Request(url.strip(), headers={{"Authorization": "Bearer {TOKEN}"}})
    try:
        print(json.dumps(urllib.request.urlopen(request, timeout=60).read().decode()), flush=True)
    except OSError:
        print("null", flush=True)
"""


def compose_service(name):
    return YAML(typ="safe").load(ROOT / "docker/compose.yaml")["services"][name]


class Lab:
    def __init__(self, root):
        self.root = root
        self.started = []
        for name in (*MACHINES, "bin"):
            (root / name).mkdir()
        (root / "hosts").write_text(f"127.0.0.1 localhost {' '.join(MACHINES)}\n")
        (root / "bin/tuner").write_text(f'#!/bin/sh\nexec {sys.executable} -P -m tuner "$@"\n')
        (root / "bin/tuner").chmod(0o755)
        isolated = ["unshare", "-rnp", "--fork", "--kill-child", "--mount-proc"]
        self.switchboard = psutil.Popen(
            [*isolated, sys.executable, "-c", SWITCHBOARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        if not self.switchboard.stdout.readline():
            pytest.skip("this system lets no user make namespaces")

    def start(self, machine, *command, container=True, **variables):
        """With `container`, it sees only its own processes, and they all die with it."""
        home = self.root / machine
        others = [self.root / other for other in MACHINES if other != machine]
        # The machines share /tmp, which containers would not.
        command = [str(word).replace("/tmp/ready", f"{home}/ready") for word in command]
        script = [
            f"hostname {machine}",
            f"mount --bind {self.root}/hosts /etc/hosts",
            *(f"mount -t tmpfs hidden {other}" for other in others),
            f"cd {home}",
            f"exec {shlex.join(command)}",
        ]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")} | {
            "HOME": str(home),
            "TMPDIR": str(home / "t"),
            "PATH": f"{self.root}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": python_path(ROOT),
            "RECORDER_FILE": str(self.root / "record"),
            "RECORDER_HOSTS": "server 0.0.0.0",
            "TUNER_TOKEN": TOKEN,
            **variables,
        }
        (home / "t").mkdir(exist_ok=True)
        inside = ["-t", str(self.switchboard.children()[0].pid), "-U", "-n", "-m", "-p"]
        own = ["-mu", *(["-p", "--fork", "--kill-child", "--mount-proc"] * container)]
        output = self.root / f"{len(self.started)}-{machine}"
        with (
            output.with_suffix(".out").open("w") as out,
            output.with_suffix(".err").open("w") as err,
        ):
            process = psutil.Popen(
                [
                    "nsenter",
                    *inside,
                    "--preserve-credentials",
                    "unshare",
                    *own,
                    "sh",
                    "-ec",
                    "\n".join(script),
                ],
                env=environment,
                # A shell that runs the tests in the background makes its children ignore Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
            )
        self.started.append(Started(process, output, container))
        return self.started[-1]

    def run(self, machine, *command, **variables):
        return self.start(machine, *command, **variables).ending()

    def tuner(self, *arguments):
        """The real command on the laptop, pointed at the server. Gives its standard output."""
        code, out, err = self.run("laptop", "tuner", *arguments, TUNER_SERVER=URL)
        assert code == 0, out + err
        return out

    def get(self, path, port=8000):
        """None if it gives no answer, or an error."""
        print(f"http://127.0.0.1:{port}{path}", file=self.switchboard.stdin, flush=True)
        text = json.loads(self.switchboard.stdout.readline())
        return text and json.loads(text)

    def until(self, condition):
        give_up = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert time.monotonic() < give_up, [one.said() for one in self.started]
            time.sleep(0.3)
        return found


class Started:
    def __init__(self, process, output, container):
        self.process, self.output, self.container = process, output, container

    def said(self):
        return [self.output.with_suffix(suffix).read_text() for suffix in (".out", ".err")]

    def ending(self):
        return self.process.wait(PATIENCE), *self.said()

    def signal(self, number):
        """To the command itself, not to the programs that made its namespaces."""
        (command,) = self.process.children()
        (command.children()[0] if self.container else command).send_signal(number)


@contextlib.contextmanager
def laboratory():
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="l", ignore_cleanup_errors=True) as root:
        lab = Lab(Path(root))
        try:
            yield lab
        finally:
            lab.switchboard.communicate()  # the end of the first process ends all the others
            for one in lab.started:
                one.process.wait()
                print(one.output.name, *one.said(), sep="\n")
