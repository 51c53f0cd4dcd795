"""Keeps a second writer out of a folder where `flock` does not reach across machines.

A writer creates a lease file of its own, and only then looks for others. Of two that do so at
once, at least one sees the other. It renews the file's time for as long as it lives, and a lease
that has not been renewed for `EXPIRY_SECONDS` may be deleted by the next writer.
"""

import contextlib
import hashlib
import os
import secrets
import socket
import threading
import time
from dataclasses import dataclass
from pathlib import Path

PREFIX = ".lease-"
RENEW_SECONDS = 2
EXPIRY_SECONDS = 60


@dataclass(frozen=True)
class Claim:
    """Another process's lease, as it was when it was read."""

    path: Path
    holder: str
    renewed: float
    by_neighbour: bool
    """Its holder shares our `flock`, which therefore tells whether it is alive."""

    def is_live(self, now: float) -> bool:
        return not self.by_neighbour and now - self.renewed < EXPIRY_SECONDS


def flock_domain(folder: Path) -> str:
    """Name the processes that are sure to share `flock`: those of one kernel and one mount."""
    try:
        kernel = Path("/proc/sys/kernel/random/boot_id").read_text()
    except OSError:
        kernel = socket.gethostname()
    return hashlib.sha256(f"{kernel} {folder.stat().st_dev}".encode()).hexdigest()[:16]


def claims(folder: Path, *, has_flock: bool) -> list[Claim]:
    found = []
    for path in folder.glob(f"{PREFIX}*"):
        # Opening a file, unlike `stat`, makes NFS ask its server.
        with contextlib.suppress(FileNotFoundError), path.open(errors="replace") as file:
            by_neighbour = has_flock and flock_domain(folder) in path.name
            renewed = os.fstat(file.fileno()).st_mtime
            found.append(Claim(path, file.read(200).strip(), renewed, by_neighbour))
    return found


class Lease:
    """The caller must hold the folder's `flock`, or else say that there is none."""

    def __init__(self, folder: Path, holder: str, *, has_flock: bool) -> None:
        domain = flock_domain(folder) if has_flock else "alone"
        self._path = folder / f"{PREFIX}{domain}-{secrets.token_hex(8)}"
        self._holder, self._has_flock = holder, has_flock
        self._released = threading.Event()
        self._renewed_at = 0.0
        self._lost = False

    def take(self) -> list[Claim]:
        """Take the lease and return nothing, or else return the live claims that prevent it."""
        with contextlib.ExitStack() as undo:
            undo.callback(self._path.unlink, missing_ok=True)
            self._renewed_at = time.time()
            self._path.write_text(f"{self._holder}\n")
            others = self._others()
            now = self._path.stat().st_mtime  # This is the file server's clock, as theirs are.
            if live := [claim for claim in others if claim.is_live(now)]:
                return live
            for claim in others:
                claim.path.unlink(missing_ok=True)
            undo.pop_all()
        threading.Thread(target=self._keep_renewing, name="lease", daemon=True).start()
        return []

    def is_ours(self) -> bool:
        """Ask before each write. A process that has been suspended may have lost its lease."""
        if abs(time.time() - self._renewed_at) > EXPIRY_SECONDS / 2:
            self._renew()
        return not self._lost

    def release(self) -> None:
        self._released.set()
        with contextlib.suppress(OSError):
            self._path.unlink()

    def _keep_renewing(self) -> None:
        while not (self._released.wait(RENEW_SECONDS) or self._lost):
            with contextlib.suppress(OSError):
                self._renew()

    def _renew(self) -> None:
        started = time.time()
        try:
            os.utime(self._path)
            # Listing the folder also makes NFS notice a request to stop.
            others = self._others()
            # Whoever has just found this lease expired has already created its own.
            if started - self._renewed_at > EXPIRY_SECONDS / 2:
                now = self._path.stat().st_mtime
                self._lost |= any(claim.is_live(now) for claim in others)
        except FileNotFoundError:
            self._lost = True
        self._renewed_at = started

    def _others(self) -> list[Claim]:
        found = claims(self._path.parent, has_flock=self._has_flock)
        return [claim for claim in found if claim.path != self._path]
