"""One writer a folder.

`flock` settles that within one machine, where the kernel drops the lock when its holder dies,
however it dies. A lease settles it between machines, and on file systems that have no `flock`.
"""

import contextlib
import errno
import fcntl
import itertools
import os
import random
import socket
import time
from pathlib import Path
from typing import BinaryIO

from tuner.errors import InputError, TunerError
from tuner.store import lease
from tuner.store.folder import Folder

# `is_held` takes the lock for an instant, which must not turn a writer away.
_TRIES = 10
_TRIES_FOR_A_COMMAND = 1200
_COMMAND = "a command in "
_STOP_SECONDS = 120
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


class AlreadyRunning(InputError):
    @classmethod
    def of(cls, folder: Folder, holder: str) -> "AlreadyRunning":
        return cls(f"{folder} is already running ({holder}). `tuner stop {folder}` ends it.")


class FolderLock:
    """Is held from its creation. A command takes it `briefly`, and others wait for it to finish."""

    def __init__(self, folder: Folder, *, briefly: bool = False) -> None:
        self._folder = folder
        holder = f"{_COMMAND * briefly}process {os.getpid()} on {socket.gethostname()}"
        with contextlib.ExitStack() as undo:
            self._file = file = undo.enter_context(folder.lock.open("a+b", buffering=0))
            has_flock = self._take_flock()
            self._lease = lease.Lease(folder.path, holder, has_flock=has_flock)
            self._take_lease()
            undo.callback(self._lease.release)
            self.last_holder = self._named_holder()
            """Who held it before, if that process died without letting go."""
            file.truncate(0)
            file.write(f"{holder}\n".encode())
            undo.pop_all()

    def is_ours(self) -> bool:
        """Say whether no other machine has taken over, as one may if this process is suspended."""
        return self._lease.is_ours()

    def release(self) -> None:
        with self._file:
            with contextlib.suppress(OSError):
                if self.is_ours():
                    self._file.truncate(0)
            self._lease.release()

    def _take_flock(self) -> bool:
        """Return False if the file system has none."""
        for tries in itertools.count(1):
            if (locked := _try(self._file, fcntl.LOCK_EX)) is not False:
                break
            holder = self._named_holder()
            if tries >= (_TRIES_FOR_A_COMMAND if holder.startswith(_COMMAND) else _TRIES):
                raise AlreadyRunning.of(self._folder, holder)
            time.sleep(0.05)
        return bool(locked)

    def _take_lease(self) -> None:
        """Wait until another machine's lease is either renewed, given up or expired."""
        first_seen: dict[Path, float] = {}
        while live := self._lease.take():
            for claim in (claim for claim in live if claim.holder):
                was_renewed = first_seen.setdefault(claim.path, claim.renewed) != claim.renewed
                if was_renewed and not claim.holder.startswith(_COMMAND):
                    raise AlreadyRunning.of(self._folder, claim.holder)
            # Two writers that came at once have both stepped back, and must not meet again.
            time.sleep(random.SystemRandom().uniform(0.05, 0.5))

    def _named_holder(self) -> str:
        return self._folder.lock.read_bytes()[:200].decode(errors="replace").strip()


def is_held(folder: Folder) -> bool:
    try:
        with folder.lock.open("rb") as file:
            is_free = _try(file, fcntl.LOCK_SH)
        if is_free is False:
            return True
        claims = lease.claims(folder.path, has_flock=bool(is_free))
    except OSError:
        return False
    return any(claim.is_live(time.time()) for claim in claims)


def request_stop(folder: Folder) -> bool:
    """Ask the sweep to stop, and wait until it has. False if it was not running.

    A file, unlike a signal, reaches a sweep in a notebook, in a container or on another machine.
    """
    if not is_held(folder):
        return False
    give_up = time.monotonic() + _STOP_SECONDS
    while is_held(folder):
        # A driver that has just taken the lock deletes an earlier request, so ask until it ends.
        try:
            folder.stop_request.touch()
        except OSError as error:
            raise TunerError(f"Cannot ask {folder} to stop: {error.strerror}.") from None
        if time.monotonic() > give_up:
            raise TunerError(f"{folder} was asked to stop {_STOP_SECONDS} s ago, and still runs.")
        time.sleep(0.1)
    return True


def _try(file: BinaryIO, mode: int) -> bool | None:
    """Return whether the file is now locked, or None if its file system has no `flock`."""
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno in _NO_FLOCK:
            return None
        raise
    return True
