"""Debian's real SLURM, with a login node and two compute nodes made of Linux namespaces.

Each machine has its own name, address, kernel id and temporary folder. All mount one home folder
through bindfs, on which `flock` holds only within a machine. Their network leads nowhere else, and
every process ends with the first one. It needs root.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil

from tests.engines.recording import python_path

ROOT = Path(__file__).parents[2]
ADDRESSES = {"login": "10.9.0.1", "n1": "10.9.0.11", "n2": "10.9.0.12"}
PATIENCE = 240
CONFIGURATION = """
ClusterName=test
SlurmctldHost=login(10.9.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool-%n
SlurmctldPidFile={root}/controller.pid
SlurmdPidFile={root}/%n.pid
NodeName=n1 NodeAddr=10.9.0.11 CPUs=4 RealMemory=8000 Gres=gpu:2
NodeName=n2 NodeAddr=10.9.0.12 CPUs=4 RealMemory=8000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES PriorityTier=1
PartitionName=cancelling Nodes=ALL PriorityTier=1 PreemptMode=CANCEL
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""
NETWORK = """
mount -t tmpfs run /run
ip link set lo up
ip link add switch type bridge
ip link set switch up
"""
PLUG = """
ip netns add {name}
ip link add to-{name} type veth peer name eth0 netns {name}
ip link set to-{name} master switch up
ip -n {name} address add {address}/24 dev eth0
ip -n {name} link set eth0 up
ip -n {name} link set lo up
"""
BOOT = """
hostname {name}
mount --bind {root}/hosts /etc/hosts
mount --bind {root}/{name}.id /proc/sys/kernel/random/boot_id
mount -t tmpfs scratch {root}/t
bindfs -o attr_timeout=0,entry_timeout=0,negative_timeout=0 {root}/disk {root}/home
echo ready
exec {daemon} >{root}/{name}.log 2>&1
"""


class Site:
    def __init__(self, root):
        self.root = root
        self.disk, self.home = root / "disk", root / "home"
        """The home folder on its server, and where the machines mount it."""
        self._write_files()
        own = {k: v for k, v in os.environ.items() if not k.startswith(("RAY_", "SLURM", "TUNER"))}
        self.environment = own | {
            "SLURM_CONF": str(root / "slurm.conf"),
            "HOME": str(self.home),
            "TMPDIR": str(root / "t"),
            "PATH": f"{root}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": python_path(ROOT),
            "RECORDER_FILE": str(root / "record"),
            "RECORDER_HOSTS": " ".join([*ADDRESSES, *ADDRESSES.values(), "0.0.0.0"]),
        }
        plugs = (PLUG.format(name=name, address=at) for name, at in ADDRESSES.items())
        script = f"{NETWORK}{''.join(plugs)}echo ready\ncat; exit"  # Waiting, it reaps orphans.
        isolated = ["unshare", "-np", "--fork", "--kill-child", "--mount-proc"]
        self.first = self._start([*isolated, "sh", "-ec", script])
        self._machines = {}

    def boot(self):
        inside = ["nsenter", "-t", str(self.first.children()[0].pid), "-n", "-m", "-p"]
        for name in ADDRESSES:
            daemon = "slurmctld -D" if name == "login" else f"slurmd -D -N {name}"
            script = BOOT.format(name=name, root=self.root, daemon=daemon)
            own = ["nsenter", f"--net=/run/netns/{name}", "unshare", "-mu"]
            self._machines[name] = self._start([*inside, *own, "sh", "-ec", script]).children()[0]
        self.until(lambda: self.run("sinfo -h -p main -o %T/%D", check=False) == "idle/2")

    def call(self, line, machine="login", **variables):
        """Runs a shell line in the home folder. Gives (exit code, out, err)."""
        inside = ["nsenter", "-t", str(self._machines[machine].pid), "-n", "-m", "-p", "-u"]
        done = subprocess.run(
            [*inside, "sh", "-c", f"cd && {line}"],
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        return done.returncode, done.stdout.strip(), done.stderr

    def run(self, line, check=True, **variables):
        code, out, err = self.call(line, **variables)
        assert code == 0 or not check, out + err
        return out

    def job(self, id):
        words = self.run(f"scontrol -o show job {id}").split()
        return dict(word.partition("=")[::2] for word in words)

    def until(self, condition):
        give_up = time.monotonic() + PATIENCE
        while not (found := condition()):
            assert time.monotonic() < give_up
            time.sleep(0.5)
        return found

    def _start(self, command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        process = psutil.Popen(command, env=self.environment, text=True, **pipes)
        assert process.stdout.readline() == "ready\n"
        return process

    def _write_files(self):
        root = self.root
        for name in ("disk", "home", "state", "bin", "t"):
            (root / name).mkdir()
        for card in (0, 1):
            (root / f"card{card}").symlink_to("/dev/null")
        files = {
            "slurm.conf": CONFIGURATION.format(root=root),
            "cgroup.conf": "CgroupPlugin=cgroup/v1\n",
            "gres.conf": f"Name=gpu File={root}/card[0-1]\n",
            "hosts": "127.0.0.1 localhost\n" + "".join(f"{a} {n}\n" for n, a in ADDRESSES.items()),
            "bin/tuner": f'#!/bin/sh\nexec {sys.executable} -P -m tuner "$@"\n',
            "record": "",
            **{f"{name}.id": f"{uuid.uuid4()}\n" for name in ADDRESSES},
        }
        for name, text in files.items():
            (root / name).write_text(text)
        (root / "bin/tuner").chmod(0o755)


@contextlib.contextmanager
def running_site():
    # Ray's socket paths must be short.
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="s") as root:
        site = Site(Path(root))
        try:
            site.boot()
            yield site
        finally:
            site.first.communicate()
            for log in sorted(site.root.glob("*.log")):
                print(log.name, log.read_text()[-3000:], sep="\n")
