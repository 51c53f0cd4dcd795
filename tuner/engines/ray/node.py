"""This machine as a node of a cluster.

A process of its own holds the node, because Ray remembers the first cluster that it joins.
"""

import contextlib
import json
import os
import select
import subprocess
import sys
import tempfile
from typing import Any

from tuner.engines.ray import joining, launching
from tuner.errors import InputError, TunerError

_LOOK_SECONDS = 2
_ERRORS = {kind.__name__: kind for kind in (joining.Unreachable, InputError, TunerError)}


class Node:
    """Has joined once it is built. None for `cpus` or `gpus` offers all that there are."""

    def __init__(self, address: str, cpus: int | None, gpus: int | None) -> None:
        with tempfile.TemporaryFile("w+") as chatter:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, json.dumps([address, cpus, gpus])],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=chatter,
                env={**os.environ, **launching.LOCAL_ENVIRONMENT},
                start_new_session=True,
            )
            assert self._process.stdout
            with contextlib.ExitStack() as undo:
                undo.push(self)
                answer = json.loads(self._process.stdout.readline() or "null")
                if answer is None:
                    chatter.seek(0)
                    cause = chatter.read().strip().rpartition("\n")[2]
                    raise joining.Unreachable(f"Could not join Ray at {address}: {cause}")
                if "error" in answer:
                    raise _ERRORS[answer["kind"]](answer["error"])
                undo.pop_all()
        self.resources: dict[str, float] = answer

    def __enter__(self) -> "Node":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()  # the end of its input asks it to leave

    def wait(self) -> None:
        """Until the node has lost its cluster."""
        self._process.wait()


def _hold(address: str, cpus: int | None, gpus: int | None) -> None:
    # Ray's native code writes to standard output.
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        joining.use_shared_token()
        try:
            head = joining.Head.reach(address)
        except TunerError as error:
            print(json.dumps({"kind": type(error).__name__, "error": str(error)}), file=answer)
            return
        launch = launching.Launch(put_off=True, logs=True)
        try:
            with launch.steering():
                node = _start(head, cpus, gpus)
            offered = node.get_resource_and_label_spec()
            print(json.dumps({"CPU": offered.num_cpus, "GPU": offered.num_gpus}), file=answer)
            answer.flush()
            while not select.select([sys.stdin], [], [], _LOOK_SECONDS)[0]:
                if node.dead_processes() or _replaced(head):
                    break
            node.kill_raylet(check_alive=False)
        finally:
            launch.end()


def _start(head: joining.Head, cpus: int | None, gpus: int | None) -> Any:
    """`ray start` would leave the node running when we die, and it refuses loopback."""
    from ray._private import node, parameter

    settings = parameter.RayParams(
        gcs_address=head.address,
        node_ip_address=head.local_ip,
        num_cpus=cpus,
        num_gpus=gpus,
        temp_dir=launching.temporary_folder(),
    )
    return node.Node(settings, head=False, shutdown_at_exit=False, spawn_reaper=True)


def _replaced(head: joining.Head) -> bool:
    """Whether another cluster is at the head's address. Ray itself waits out a silence."""
    try:
        return bool(joining.Head.reach(head.address).gcs.cluster_id != head.gcs.cluster_id)
    except TunerError as error:
        return not isinstance(error, joining.Unreachable)


if __name__ == "__main__":
    _hold(*json.loads(sys.argv[1]))
