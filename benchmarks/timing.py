"""Times whole commands: a sweep of ours, or a peer."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

import tuner

FUNCTIONS = """
import time
from trainables import Learner

def trivial(params):
    for done in range(1, 21):
        yield {"loss": (params["x"] - 0.3) ** 2 + 1 / done}

def dozing(params):
    while True:
        time.sleep(0.26)
        yield {"loss": params["x"]}

class Heavy(Learner):
    def start(self):
        import numpy
        self.array = numpy.ones(self.params["bytes"], "u1")

    def step(self):
        time.sleep(0.3)
        return {"loss": self.params["x"]}

    def state(self):
        return {"weights": self.array}
"""
OWN = "trainable: train.py:trivial\nmetric: loss\nparameters: {x: {min: 0.0, max: 1.0}}"


@dataclass
class Timing:
    seconds: float
    best: float
    first_result: float = 0.0
    """Seconds until a trial's first pass is on disk."""
    search: float = 0.0
    """Seconds from then until the last record."""
    driver_cpu: float = 0.0
    """The driver's CPU seconds in that time."""
    driver_gb: float = 0.0


def ours(file, **keys):
    """`file` is a shipped one, or own.yaml, which runs `FUNCTIONS`."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(FUNCTIONS)
        Path(folder, "own.yaml").write_text(OWN)
        command = [sys.executable, "-m", "tuner", "sweep", file, "--out", "out"]
        for flag in keys.keys() & {"workers", "engine"}:
            command += [f"--{flag}", str(keys.pop(flag))]
        command += [word for k, v in keys.items() for word in ("--set", f"{k}={json.dumps(v)}")]
        log, size, peak, moments = Path(folder, "out/log.jsonl"), 0, 0, []
        began = time.perf_counter()
        driver = psutil.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
        )
        while driver.poll() is None:
            with contextlib.suppress(FileNotFoundError, psutil.Error):
                peak = max(peak, driver.memory_info().rss)
                if size != (size := log.stat().st_size) and (moments or _has_a_pass(log)):
                    moments.append((time.perf_counter() - began, sum(driver.cpu_times()[:2])))
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        if driver.returncode:
            sys.exit(driver.stderr.read().decode())
        (first, cpu_before), (last, cpu_after) = moments[0], moments[-1]
        best = tuner.load(log.parent).best.value
        return Timing(seconds, best, first, last - first, cpu_after - cpu_before, peak / 1e9)


def _has_a_pass(log):
    events = map(json.loads, log.read_text().split("\n")[:-1])
    return any(event["event"] == "passes" and event["rows"][-1][0] >= 1 for event in events)


def command_seconds(*arguments):
    """And its standard output."""
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - began, done.stdout


def peer(name, *arguments):
    seconds, output = command_seconds("-m", "benchmarks.peers", name, *arguments)
    return Timing(seconds, float(output.split()[-1]))
