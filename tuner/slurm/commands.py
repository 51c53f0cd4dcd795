"""Calls SLURM's own commands."""

import re
import subprocess
from collections.abc import Sequence

from tuner.errors import InputError, TunerError

_ANSWER_SECONDS = 60


class SlurmError(TunerError):
    pass


def submit(script: str, options: Sequence[str]) -> tuple[str, str | None]:
    """Return the new job's id, and its cluster if there are several."""
    try:
        answer = _call("sbatch", "--parsable", *options, given=script)
    except SlurmError as error:
        raise InputError(str(error)) from None
    if not (match := re.search(r"^(\d+)(?:;(\S+))?$", answer, re.MULTILINE)):
        raise InputError(f"sbatch submitted no job. {answer}".strip())
    return match[1], match[2]


def describe_job(job: str, cluster: str | None = None) -> dict[str, str]:
    """Return the fields of `scontrol show job`, or none if SLURM has forgotten the job."""
    try:
        return _fields(_call("scontrol", *_on(cluster), "show", "job", job))
    except SlurmError as error:
        if "Invalid job id" in str(error):
            return {}
        raise


def cancel(job: str, cluster: str | None) -> None:
    _call("scancel", *_on(cluster), job)


def requeue(job: str) -> None:
    _call("scontrol", "requeue", job)


def node_names(node_list: str) -> list[str]:
    """Expand a list such as gpu[01-04]."""
    return _call("scontrol", "show", "hostnames", node_list).split()


def node_address(name: str) -> str:
    return _fields(_call("scontrol", "show", "node", name)).get("NodeAddr", name)


def _on(cluster: str | None) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _fields(text: str) -> dict[str, str]:
    """The first of a name counts, since later fields, such as a comment, hold users' text."""
    return dict(reversed(re.findall(r"(?<!\S)(\w+)=(\S*)", text)))


def _call(*command: str, given: str = "") -> str:
    try:
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            errors="surrogateescape",
            timeout=_ANSWER_SECONDS,
        )
    except FileNotFoundError:
        raise SlurmError(f"This machine has no {command[0]}. Use SLURM's login node.") from None
    except subprocess.TimeoutExpired:
        raise SlurmError(f"{command[0]} has not answered for {_ANSWER_SECONDS} s.") from None
    if done.returncode:
        raise SlurmError((done.stderr or done.stdout).strip() or f"{command[0]} failed.")
    return done.stdout
