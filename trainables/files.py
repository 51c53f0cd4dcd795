"""Reads a user's data file whole, as bytes or as text."""

from pathlib import Path

from bs4.dammit import UnicodeDammit

from trainables.errors import DataError

MAX_BYTES = 2**30
_ENCODINGS = ("utf-8", "windows-1252")
_MARKED_ENCODINGS = ("utf-16le", "utf-16be")


def read_bytes(path: Path) -> bytes:
    """The content of a file of at most `MAX_BYTES`. Raises `DataError`."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise DataError(f"{path}: the file is larger than the limit of {MAX_BYTES >> 30} GiB.")
        return path.read_bytes()
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}.") from None


def read_text(path: Path) -> str:
    """A file in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. Raises `DataError`."""
    if not (content := read_bytes(path)):
        return ""
    decoded = UnicodeDammit(content, user_encodings=_ENCODINGS)
    text = decoded.unicode_markup or ""
    known = decoded.original_encoding in (*_ENCODINGS, *_MARKED_ENCODINGS)
    if not known or decoded.contains_replacement_characters or "\0" in text:
        raise DataError(f"{path}: this is not a text file in a known encoding. Save it in UTF-8.")
    return text
