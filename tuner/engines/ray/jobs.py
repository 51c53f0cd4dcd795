"""The server's view of Ray: its jobs and its size."""

import os
import secrets
import shlex
from functools import cached_property
from typing import Any

from tuner.engines.ray.cluster import node_resources


class RayJobs:
    @cached_property
    def address(self) -> str:
        """Always given, because Ray guesses wrong on a machine that runs another Ray too."""
        import ray

        return str(ray.get_runtime_context().gcs_address)

    @cached_property
    def _client(self) -> Any:
        from ray.job_submission import JobSubmissionClient

        os.environ["RAY_ADDRESS"] = self.address  # the variable would override an argument
        return JobSubmissionClient()

    def nodes(self) -> list[dict[str, float]]:
        return node_resources()

    def new_id(self, name: str) -> str:
        plain = "".join(c if c.isascii() else "_" for c in name)
        return f"tuner-{plain}-{secrets.token_hex(3)}"

    def start(self, job: str, name: str, command: list[str]) -> None:
        import ray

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
