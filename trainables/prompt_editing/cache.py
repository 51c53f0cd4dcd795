"""Vectors on disk by key, shared by every process of this user. SQLite orders the writers."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

import numpy as np
from numpy.typing import NDArray

from trainables import caches
from trainables.errors import Failed

Vector = NDArray[np.float32]

_LOCK_SECONDS = 120


@contextmanager
def _transaction() -> Iterator[sqlite3.Connection]:
    file = caches.folder() / "prompts.sqlite"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(file, timeout=_LOCK_SECONDS)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, data BLOB)")
            yield database
    except (OSError, sqlite3.Error) as error:
        raise Failed(
            f"{file}: the cache cannot be used ({error}). "
            f"Delete it, or set {caches.FOLDER_VARIABLE} to another folder."
        ) from None


def fetch(keys: Sequence[bytes]) -> dict[bytes, Vector]:
    """The vectors of those keys that have one."""
    with _transaction() as database:
        return {
            key: np.frombuffer(data, "<f4")
            for key in keys
            for (data,) in database.execute("SELECT data FROM vectors WHERE key = ?", (key,))
        }


def store(vectors: Mapping[bytes, Vector]) -> dict[bytes, Vector]:
    """Add `vectors` and return what is now stored: the first writer wins, so all readers agree."""
    rows = [(key, vector.astype("<f4").tobytes()) for key, vector in vectors.items()]
    with _transaction() as database:
        database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", rows)
    return fetch(list(vectors))
