import ipaddress
import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

RECORDER = Path(__file__).parent / "recorder"
SCRIPT = """
import json, os, pathlib, time, urllib.error, urllib.request
import psutil
import ray  # before start_ray, as in a notebook
from tuner.execution.cluster import start_ray

with start_ray(num_cpus=1, dashboard_on_demand=True) as cluster:
    assert ray.get(ray.remote(lambda: 7).remote()) == 7
    assert not any("dashboard.py" in str(child.cmdline()) for child in psutil.Process().children())
    try:
        status = urllib.request.urlopen(cluster.dashboard + "/api/jobs/").status
    except urllib.error.HTTPError as error:
        status = error.code
    while "config read" not in pathlib.Path(os.environ["RECORDER_FILE"]).read_text():
        time.sleep(0.1)
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    sockets = [s for process in family if process.is_running() for s in process.net_connections()]
    seen = {
        "listening": [s.laddr.ip for s in sockets if s.status == "LISTEN"],
        "peers": [s.raddr.ip for s in sockets if s.raddr],
        "pids": [process.pid for process in family],
        "status": status,
    }
print(json.dumps(seen))
"""


def run_recorded(script, tmp_path):
    record = tmp_path / "record"
    record.touch()
    environment = {key: value for key, value in os.environ.items() if not key.startswith("RAY_")}
    environment |= {"PYTHONPATH": str(RECORDER), "RECORDER_FILE": str(record), "HOME": tmp_path}
    done = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout, record.read_text().splitlines()


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def test_the_recorder_sees_the_question_that_ray_asks_by_default(tmp_path):
    script = "import ray._common.usage.usage_lib as u; u.get_cluster_config_to_report('absent')"
    assert run_recorded(script, tmp_path)[1] == ["metadata", "config read"]


@pytest.mark.ray
def test_a_local_ray_stays_on_this_machine_and_leaves_nothing_behind(tmp_path):
    output, record = run_recorded(SCRIPT, tmp_path)
    seen = json.loads(output.splitlines()[-1])
    assert set(record) == {"config read"}
    assert len(seen["listening"]) >= 4
    assert all(map(is_loopback, seen["listening"] + seen["peers"])), seen
    assert seen["status"] == 401
    left = [psutil.Process(pid) for pid in seen["pids"] if psutil.pid_exists(pid)]
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []
