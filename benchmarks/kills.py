"""Kills a sweep's driver or one of its workers at random moments, and checks that nothing is lost.

    python -m benchmarks.kills [--kills 30]

Each sweep must end with the very trials and curves of one that was left alone.
"""

import argparse
import collections
import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from tuner.execution.dispatcher import TRIES

import tuner
from benchmarks.inline import sweep_inline
from tuner.config.document import to_yaml

SWEEP = {
    "folder": str(Path(__file__).parents[1]),
    "trainable": "tests.toys:Walk",
    "metric": "loss",
    "method": "random",
    "trials": 60,
    "passes": 10,
    "checkpoint_every": 0.1,
    "confirm": {"top": 3, "seeds": 12},
    "parameters": {"x": {"min": 0.0, "max": 1.0}, "sleep": 0.06},
}


def finished(folder):
    with contextlib.suppress(tuner.InputError):
        runs = tuner.load(folder).stored.runs
        return {name: run for name, run in runs.items() if run.state != "running"}
    return None


def family(process):
    with contextlib.suppress(psutil.Error):
        return process.children(recursive=True)
    return []


def busy_workers(process):
    found = []
    for child in family(process):
        with contextlib.suppress(psutil.Error, IndexError):
            found += [child] if child.cmdline()[0].startswith("ray::walk") else []
    return found


def kill(processes):
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()


def torment(file, folder, rng, kills, most):
    """Run one sweep to its end. Returns every run that was ever seen finished."""
    seen = {}
    while True:
        before = finished(folder)
        verb = ["sweep", file, "--out", folder] if before is None else ["resume", folder]
        command = [sys.executable, "-m", "tuner", *verb, "--workers", "2", "--no-dashboard"]
        driver = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        # One start in six is cut short. Otherwise the clock starts when a trial finishes.
        early = rng.random() < 1 / 6
        spared_from = kills["worker"] + TRIES - 1  # any more, and a trial may rightly fail
        while driver.poll() is None and kills.total() < most:
            while not early and driver.poll() is None and finished(folder) in (None, {}, before):
                time.sleep(0.2)
            time.sleep(rng.uniform(0, 6 if early else 1.5))
            seen |= (before := finished(folder)) or {}
            if driver.poll() is not None:
                break
            workers = busy_workers(driver) if kills["worker"] < spared_from else []
            if workers and rng.random() < 0.85:
                kill([rng.choice(workers)])
                kills["worker"] += 1
            else:
                kill([driver, *family(driver)])
                kills["driver"] += 1
                driver.wait()
        code = driver.wait()
        if code == 0:
            return seen
        assert code == -9, f"the command exited with {code}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    most = parser.parse_args().kills
    rng, kills, sweeps = random.Random(0), collections.Counter(), 0
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "sweep.yaml")
        file.write_text(to_yaml(SWEEP))
        calm = sweep_inline(SWEEP, Path(scratch, "calm"), sleep=0)
        while kills.total() < most:
            sweeps += 1
            folder = Path(scratch, str(sweeps))
            seen = torment(file, folder, rng, kills, most)
            result = tuner.load(folder)
            events = map(json.loads, (folder / "log.jsonl").read_text().splitlines())
            ends = [event["run"] for event in events if event["event"] == "end"]
            assert sorted(ends) == sorted(calm.stored.runs), "a run was lost or doubled"
            assert all(result.stored.runs[name] == run for name, run in seen.items())
            for name, run in result.stored.runs.items():
                expected = calm.stored.runs[name]
                assert (run.state, run.history) == (expected.state, expected.history), run
            assert result.confirmation.record() == calm.confirmation.record()
            print(f"sweep {sweeps} is whole after {dict(kills)}", flush=True)
    print(f"{kills.total()} kills in {sweeps} sweep(s): no run lost, doubled or changed.")


if __name__ == "__main__":
    main()
