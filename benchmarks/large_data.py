"""Time and memory of a one-pass sweep over 1 and 10 million transitions. Linux only.

    python -m benchmarks.large_data [TRANSITIONS ...]

Memory is the peak PSS of all the command's processes, which counts a shared page once. A worker's
own memory (USS) would grow with the data if it held a copy.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ALGORITHMS = ("gtd2", "scsg", "batch_svrg")
SIZES = (1_000_000, 10_000_000)
TUNER = (sys.executable, "-m", "tuner")


def measure(*arguments):
    """Seconds, CPU seconds, peak bytes, and the most private bytes that any worker held."""
    began, cpu, peak, worker = time.perf_counter(), {}, 0, 0
    with tempfile.TemporaryFile("w+") as printed:
        command = psutil.Popen([*TUNER, *map(str, arguments)], stdout=printed, stderr=printed)
        while command.poll() is None:
            in_all = 0
            for process in (command, *command.children(recursive=True)):
                with contextlib.suppress(psutil.Error):
                    memory = process.memory_full_info()
                    in_all += memory.pss
                    cpu[process.pid] = sum(process.cpu_times()[:2])
                    if process.name().startswith("ray::"):
                        worker = max(worker, memory.uss)
            peak = max(peak, in_all)
            time.sleep(1)
        if command.returncode:
            printed.seek(0)
            sys.exit(printed.read())
    return time.perf_counter() - began, sum(cpu.values()), peak, worker


def sweep(name, data, folder):
    settings = {
        "trainable": name,
        "data": str(data),
        "method": "grid",
        "passes": 1,
        "parameters": {
            "sigma_theta": {"values": [1e-5, 1e-4]},
            "sigma_omega": {"values": [1e-5, 1e-4]},
            "reports_per_pass": 10,
        },
    }
    file = folder / f"{name}.yaml"
    file.write_text(json.dumps(settings))
    return measure("sweep", file, "--out", folder / name, "--workers", 2)


def main(sizes):
    print("| transitions | algorithm | seconds | CPU seconds | all, MB | a worker's own, MB |")
    print("| --- " * 6 + "|")
    for size in sizes:
        with tempfile.TemporaryDirectory() as temporary:
            data = Path(temporary, "data")
            make = ["data", "make", "random_mdp", "--out", data, "--set", f"transitions={size}"]
            subprocess.run([*TUNER, *make], check=True, capture_output=True)
            for name in ALGORITHMS:
                seconds, cpu, peak, worker = sweep(name, data, Path(temporary))
                figures = " | ".join(f"{x:,.0f}" for x in (seconds, cpu, peak / 1e6, worker / 1e6))
                print(f"| {size:,} | `{name}` | {figures} |", flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or SIZES)
