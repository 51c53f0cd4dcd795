"""The server's view of Ray: its jobs and its size."""

import os
import secrets
import shlex
import sys
from functools import cached_property
from typing import Any

from tuner.execution.cluster import is_connected
from tuner.service.submissions import Home


class RayJobs:
    @cached_property
    def _address(self) -> str:
        """Always given, because Ray guesses wrong on a machine that runs another Ray too."""
        import ray

        return str(ray.get_runtime_context().gcs_address)

    @cached_property
    def _client(self) -> Any:
        from ray.job_submission import JobSubmissionClient

        os.environ["RAY_ADDRESS"] = self._address  # the variable would override an argument
        return JobSubmissionClient()

    def nodes(self) -> list[dict[str, float]]:
        """The resources of each that is alive."""
        if not is_connected():
            return []
        import ray

        return [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]

    def new_id(self, name: str) -> str:
        plain = "".join(c if c.isascii() else "_" for c in name)
        return f"tuner-{plain}-{secrets.token_hex(3)}"

    def start(self, job: str, home: Home, name: str) -> None:
        import ray

        command = [sys.executable, "-P", "-m", "tuner.service.job"]
        command += [self._address, str(home.path), name]
        self._client.submit_job(
            entrypoint=f"exec {shlex.join(command)}",
            submission_id=job,
            metadata={"job_name": name},
            # The driver writes the sweep's folder, so it runs on the server's machine.
            entrypoint_label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()},
        )

    def state(self, job: str) -> str:
        """alive, stopped (through Ray) or gone."""
        try:
            status = self._client.get_job_status(job)
        except RuntimeError as error:
            if "status code 404" not in str(error):
                raise
            return "gone"
        return "alive" if not status.is_terminal() else "stopped" if status == "STOPPED" else "gone"

    def stop(self, job: str) -> None:
        self._client.stop_job(job)
