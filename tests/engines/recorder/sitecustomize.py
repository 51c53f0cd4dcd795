"""Loaded by every Python process of a test's Ray. Records, and refuses, what would go outside."""

import importlib.abc
import importlib.util
import os
import socket
import sys
from pathlib import Path

USAGE = "ray._common.usage.usage_lib"
LOCAL = (None, "", "localhost", "127.0.0.1", "::1")


def record(line):
    with Path(os.environ["RECORDER_FILE"]).open("a") as file:
        file.write(line + "\n")


def audit(event, args):
    if event in ("socket.connect", "socket.sendto") and args[0].family != socket.AF_UNIX:
        host = args[1][0]
    elif event == "socket.getaddrinfo":
        host = args[0]
    else:
        return
    if host not in (*LOCAL, socket.gethostname(), *os.environ.get("RECORDER_HOSTS", "").split()):
        record(f"outside {event} {host}")
        raise OSError("the test allows loopback only")


class MetadataRecorder(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name != USAGE:
            return None
        sys.meta_path.remove(self)
        spec = importlib.util.find_spec(name)
        run = spec.loader.exec_module

        def run_and_replace(module):
            run(module)
            read_config = module.get_cluster_config_to_report
            assert callable(module.get_cloud_from_metadata_requests)
            module.get_cloud_from_metadata_requests = lambda: record("metadata") or "unknown"
            module.get_cluster_config_to_report = lambda path: (
                read_config(path),
                record("config read"),
            )[0]

        spec.loader.exec_module = run_and_replace
        return spec


sys.addaudithook(audit)
sys.meta_path.insert(0, MetadataRecorder())
