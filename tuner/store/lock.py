"""One writer a folder. The kernel drops the lock when its holder dies, however it dies."""

import fcntl
import itertools
import os
import socket
import time
from typing import BinaryIO

from tuner.errors import InputError, TunerError
from tuner.store.folder import Folder

# `is_held` takes the lock for an instant, which must not turn a writer away.
_TRIES = 10
_TRIES_FOR_A_COMMAND = 1200
_COMMAND = "a command in "
_STOP_SECONDS = 120


class AlreadyRunning(InputError):
    pass


def acquire(folder: Folder, *, briefly: bool = False) -> tuple[BinaryIO, str]:
    """The open lock file, and the last holder if it died without letting go.

    A command takes the lock `briefly`, and others wait for it to finish.
    """
    file = folder.lock.open("a+b", buffering=0)
    for tries in itertools.count(1):
        locked = _try(file, fcntl.LOCK_EX)
        file.seek(0)
        holder = file.read(200).decode(errors="replace").strip()
        if locked or tries >= (_TRIES_FOR_A_COMMAND if holder.startswith(_COMMAND) else _TRIES):
            break
        time.sleep(0.05)
    if not locked:
        file.close()
        advice = f"`tuner stop {folder}` ends it."
        raise AlreadyRunning(f"{folder} is already running ({holder}). {advice}")
    file.truncate(0)
    file.write(f"{_COMMAND * briefly}process {os.getpid()} on {socket.gethostname()}\n".encode())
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


def _try(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
