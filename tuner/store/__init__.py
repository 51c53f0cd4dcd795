"""The sweep folder. No other package reads or writes it. docs/guarantees.md gives its format."""

from tuner.store.folder import Folder, all_folders, find
from tuner.store.lock import is_held, request_stop
from tuner.store.reader import Follower, Stored, read
from tuner.store.writer import Writer

__all__ = [
    "Folder",
    "Follower",
    "Stored",
    "Writer",
    "all_folders",
    "find",
    "is_held",
    "read",
    "request_stop",
]
