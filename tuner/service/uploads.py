"""Unpacks an uploaded zip archive, within limits and inside its folder."""

import lzma
import shutil
import stat
import zipfile
import zlib
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from tuner.errors import InputError
from tuner.inputs.bundle import MAX_FILES

# What zipfile raises for damage, passwords and methods that it lacks.
_UNREADABLE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


class TooLarge(InputError):
    pass


def relative(name: str) -> PurePosixPath:
    """Some of Windows' zip programs write backslashes."""
    path = PurePosixPath(name.replace("\\", "/"))
    if path.is_absolute() or PureWindowsPath(name).drive or ".." in path.parts or "\0" in name:
        raise InputError(f"{name!r} would lie outside the sweep's folder.")
    return path


def unpack(file: IO[bytes], target: Path, max_bytes: int) -> None:
    try:
        with zipfile.ZipFile(file) as archive:
            entries = archive.infolist()
            if len(entries) > MAX_FILES:
                raise TooLarge(f"An upload may hold at most {MAX_FILES:,} files.")
            # zipfile never reads more of an entry than the size that it declares.
            if sum(entry.file_size for entry in entries) > max_bytes:
                raise TooLarge(f"An upload may hold at most {max_bytes >> 20:,} MB, unpacked.")
            for entry in entries:
                _extract(archive, entry, target / relative(entry.filename))
    except InputError:
        raise
    except _UNREADABLE as error:
        raise InputError(f"files: not a readable zip archive: {error}") from None
    except OSError as error:
        raise InputError(f"files: cannot be unpacked: {error.strerror or error}.") from None


def _extract(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, path: Path) -> None:
    mode = entry.external_attr >> 16
    if stat.S_ISLNK(mode):
        raise InputError(f"{entry.filename!r} is a link. Send the file that it leads to.")
    if entry.filename.endswith(("/", "\\")):
        path.mkdir(parents=True, exist_ok=True)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(entry) as source, path.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    if mode & stat.S_IXUSR:
        path.chmod(0o755)
