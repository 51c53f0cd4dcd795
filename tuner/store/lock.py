"""One writer a folder. The kernel drops the lock when its holder dies, however it dies."""

import fcntl
import os
import socket
import time
from typing import BinaryIO

from tuner.errors import InputError
from tuner.store.folder import Folder

# `is_held` takes the lock for an instant, which must not turn a writer away.
_TRIES = 10


def acquire(folder: Folder) -> tuple[BinaryIO, str]:
    """The open lock file, and the last holder if it died without letting go."""
    file = folder.lock.open("a+b", buffering=0)
    for _ in range(_TRIES):
        if locked := _try(file, fcntl.LOCK_EX):
            break
        time.sleep(0.05)
    file.seek(0)
    holder = file.read(200).decode(errors="replace").strip()
    if not locked:
        file.close()
        raise InputError(f"{folder} is already running ({holder}). `tuner stop {folder}` ends it.")
    file.truncate(0)
    file.write(f"process {os.getpid()} on {socket.gethostname()}\n".encode())
    return file, holder


def release(file: BinaryIO) -> None:
    file.truncate(0)
    file.close()


def is_held(folder: Folder) -> bool:
    try:
        with folder.lock.open("rb") as file:
            return not _try(file, fcntl.LOCK_SH)
    except OSError:
        return False


def _try(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
