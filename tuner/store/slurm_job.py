"""The note in a sweep's folder of the SLURM job that runs the sweep, or will."""

import contextlib
import dataclasses
import functools
import json
import time
from dataclasses import dataclass
from pathlib import Path

from tuner.errors import TunerError
from tuner.slurm import commands
from tuner.store import lock
from tuner.store.folder import Folder, replace_file

_ENDED = (
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY"),
    *("PREEMPTED", "TIMEOUT"),
)
# The app asks several times a second, and SLURM's controller serves a whole cluster.
_REMEMBERED_SECONDS = 15


@dataclass(frozen=True)
class SlurmJob:
    id: str
    name: str
    """SLURM uses ids again, so the name is compared too."""
    folder: str
    """A copy of the folder has no job."""
    cluster: str | None = None
    session_before: float | None = None
    """When the last session before this job began."""
    progress: list[int] | None = None
    """The furthest that the sweep had got at a start of this job."""
    idle_starts: int = 0
    """How many starts in a row have taken it no further."""

    @classmethod
    def read(cls, folder: Folder) -> "SlurmJob | None":
        with contextlib.suppress(OSError, ValueError, TypeError):
            job = cls(**json.loads(folder.slurm_job.read_bytes()))
            return job if Path(job.folder).samefile(folder.path) else None
        return None

    def write(self, folder: Folder) -> None:
        try:
            replace_file(folder.slurm_job, f"{json.dumps(dataclasses.asdict(self))}\n".encode())
        except OSError as error:
            raise TunerError(f"Cannot write to {folder}: {error.strerror}.") from None

    def standing(self) -> str | None:
        """Ask SLURM, and say in a sentence how the job stands. None if it has ended."""
        return _standing(self.id, self.name, self.cluster)


def queued_job(folder: Folder) -> str | None:
    """Say how the job of a sweep that is not running stands, if it has one in SLURM's queue."""
    if job := SlurmJob.read(folder):
        return _recent_standing(job.id, job.name, job.cluster, time.time() // _REMEMBERED_SECONDS)
    return None


def request_stop(folder: Folder) -> bool:
    """Stop the sweep, and cancel its job, which could start it again. False if it had neither."""
    job, was_running = SlurmJob.read(folder), lock.request_stop(folder)
    try:
        if not (job and job.standing()):
            return was_running
        commands.cancel(job.id, job.cluster)
    except commands.SlurmError:
        if not was_running:
            raise
    # The job may have begun meanwhile, or have ended by itself.
    lock.request_stop(folder)
    with contextlib.suppress(OSError):
        folder.slurm_job.unlink()
    return True


def _standing(job: str, name: str, cluster: str | None) -> str | None:
    fields = commands.describe_job(job, cluster)
    if fields.get("JobName") != name or fields["JobState"] in _ENDED:
        return None
    state = "starting" if fields["JobState"] == "RUNNING" else fields["JobState"].lower()
    reason = "" if fields.get("Reason", "None") == "None" else f" ({fields['Reason']})"
    return f"SLURM job {job} is {state}{reason}."


@functools.lru_cache
def _recent_standing(job: str, name: str, cluster: str | None, period: float) -> str | None:
    with contextlib.suppress(commands.SlurmError):
        return _standing(job, name, cluster)
    return None
