"""Links files from the sweep file's folder into a run's folder, for code that runs there."""

import contextlib
import glob
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from trainables import SettingError
from tuner.usercode import file_writes


def find_inputs(folder: Path, patterns: Sequence[str]) -> list[Path]:
    """Return what `patterns` match, relative to `folder`, without what lies in another match."""
    found: set[Path] = set()
    for pattern in patterns:
        path = Path(os.path.normpath(pattern))
        if path.is_absolute() or path.parts[:1] == ("..",) or pattern.startswith("~"):
            raise SettingError(
                "inputs",
                f"{pattern} is outside the sweep file's folder. List paths relative to that folder;"
                " the code can open anything else by its absolute path.",
            )
        if not path.parts:
            matches = [entry.name for entry in folder.iterdir()]
        elif (folder / path).exists():
            matches = [str(path)]
        else:
            matches = glob.glob(str(path), root_dir=folder, recursive=True)  # noqa: PTH207
        if not matches:
            raise SettingError("inputs", f"nothing in {folder} matches {pattern}.")
        found.update(map(Path, matches))
    return sorted(path for path in found if found.isdisjoint(path.parents))


class InputLinks:
    """Symbolic links that last until `remove`, so that a finished folder holds only results."""

    def __init__(self, source: Path, run_folder: Path, names: Iterable[Path]) -> None:
        self._links: set[Path] = set()
        self._folders: set[Path] = set()
        for name in names:
            # A link to the folder that holds the runs would lead a recursive search in circles.
            if not run_folder.is_relative_to(source / name):
                (run_folder / name).parent.mkdir(parents=True, exist_ok=True)
                self._folders.update(run_folder / parent for parent in name.parents[:-1])
                self._link(source / name, run_folder / name)

    def unshare(self, written: str, change: str) -> None:
        """Replace the links on the way to `written`, so that the change stays in the run."""
        path = Path(written)
        for folder in (*reversed(path.parents), *[path] * (change == file_writes.TREE)):
            if source := self._unlink(folder):
                folder.mkdir()
                self._folders.add(folder)
                self._link(source, folder)
        if change != file_writes.ENTRY:
            source = self._unlink(path)
            if source and change != file_writes.REPLACE:
                shutil.copyfile(source, path)

    def remove(self) -> None:
        for link in list(self._links):
            self._unlink(link)
        for folder in sorted(self._folders, reverse=True):
            with contextlib.suppress(OSError):  # The run wrote something there.
                folder.rmdir()

    def _link(self, source: Path, place: Path) -> None:
        if place.is_symlink():  # A killed worker left it, perhaps on another machine.
            place.unlink()
        if not place.exists():
            place.symlink_to(source)
            self._links.add(place)
        elif place.is_dir() and source.is_dir():
            for entry in source.iterdir():
                self._link(entry, place / entry.name)

    def _unlink(self, place: Path) -> Path | None:
        """Remove `place` if it is one of the links, and return what it pointed at."""
        if place not in self._links:
            return None
        self._links.remove(place)
        if not place.is_symlink():
            return None
        source = place.readlink()
        place.unlink()
        return source
