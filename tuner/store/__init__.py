"""The sweep folder. No other package reads or writes it. docs/guarantees.md gives its format."""

from tuner.store.folder import Folder, all_folders, find
from tuner.store.lock import request_stop
from tuner.store.reader import Stored, read
from tuner.store.writer import Writer

__all__ = ["Folder", "Stored", "Writer", "all_folders", "find", "read", "request_stop"]
