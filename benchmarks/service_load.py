"""Submits 20 sweeps at once to a real server, with the real command, and checks that all finish.

python -m benchmarks.service_load
"""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import FUNCTIONS, OWN
from tuner.service.client import Client

SWEEPS = 20
TRIALS = 16
TUNER = [sys.executable, "-m", "tuner"]


def submit_all(url, folder):
    Path(folder, "train.py").write_text(FUNCTIONS)
    Path(folder, "own.yaml").write_text(OWN)
    flags = ["--trials", str(TRIALS), "--set", "confirm=null", "--server", url, "--detach"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    commands = [
        subprocess.Popen([*TUNER, "sweep", file, *flags], cwd=folder, **quiet)
        for file in ["svrg.yaml", "own.yaml"] * (SWEEPS // 2)
    ]
    assert [command.wait() for command in commands] == [0] * SWEEPS


def main():
    os.environ["TUNER_TOKEN"] = secrets.token_hex(16)
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as laptop:
        command = [*TUNER, "serve", "--port", "0", "--dir", home]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(
                    m[1] for line in server.stderr if (m := re.search(r"Serving .* (\S+)", line))
                )
                client, began, most = Client(url), time.monotonic(), 0
                submit_all(url, laptop)
                while {"queued", "running"} & set(states := [s.status for s in client.sweeps()]):
                    most = max(most, states.count("running"))
                    time.sleep(1)
                ends = [(sweep.status, sweep.done) for sweep in client.sweeps()]
                assert ends == [("finished", TRIALS)] * SWEEPS, client.sweeps()
                print(f"{SWEEPS} finished in {time.monotonic() - began:.0f} s, {most} at a time.")
            finally:
                server.terminate()
                server.communicate()


if __name__ == "__main__":
    main()
