"""What a process has only one of, swapped for each run as the runs in it take turns."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from tuner.report_line import CHANNEL_VARIABLE
from tuner.usercode import child_reports, file_writes
from tuner.usercode.child_processes import ChildProcesses
from tuner.usercode.global_rng import GlobalRngState
from tuner.usercode.import_hooks import after_import
from tuner.usercode.input_links import InputLinks
from tuner.usercode.run_context import FOLDER_VARIABLE, RunContext


class RunScope:
    """A run's working directory, variables, random generators, child processes and written files.

    They are swapped only when another run takes its turn, so a run that is alone pays once.
    """

    current: ClassVar["RunScope | None"] = None
    """The run that took the last turn."""
    live: ClassVar[int] = 0

    def __init__(self, run: RunContext, sweep_folder: Path, seed: int, code: object) -> None:
        file_writes.install(after_import)
        self.run = run
        self.user_attrs: dict[str, Any] = {}
        self.children = ChildProcesses(code)
        self.child_reports = child_reports.ChildReports()
        self._sweep_folder = self._directory = sweep_folder
        self._variables: dict[str, str | None] = {
            FOLDER_VARIABLE: str(run.folder),
            CHANNEL_VARIABLE: self.child_reports.path,
        }
        self._rng = GlobalRngState(seed)
        self._links: InputLinks | None = None
        self._copy_on_write = False
        self._written: set[str] = set()
        RunScope.live += 1

    def work_in_run_folder(self, inputs: Sequence[Path], copy_on_write: bool) -> None:
        """Make the run's folder its working directory. Call this before the first turn."""
        # The working directory has no links in it, and written paths are compared with it.
        self._directory = self.run.folder.resolve()
        self._links = InputLinks(self._sweep_folder.resolve(), self._directory, inputs)
        self._copy_on_write = copy_on_write

    def __enter__(self) -> None:
        """Take a turn. Only files written inside the block count, as the worker writes some too."""
        if RunScope.current is not self:
            if RunScope.current is not None:
                with contextlib.suppress(FileNotFoundError):
                    RunScope.current._directory = Path.cwd()
                RunScope.current._leave()
            os.chdir(self._directory)
            RunScope.current = self
            self._swap_variables()
            self.children.enter()
        self._rng.take_turn()
        file_writes.observer = self._on_write

    def __exit__(self, *error: object) -> None:
        file_writes.observer = None

    def close(self) -> None:
        RunScope.live -= 1
        if RunScope.current is self:
            self._leave()
        self._rng.release()
        self.children.close()
        self.child_reports.close()
        if self._links:
            self._links.remove()
            if RunScope.current is None:
                os.chdir(self._sweep_folder)  # The run's folder may be deleted next.

    def written_files(self) -> list[str]:
        return file_writes.shared(self._written, self.run.folder, self._sweep_folder)

    def _leave(self) -> None:
        RunScope.current = None
        self.children.leave()
        self._swap_variables()

    def _swap_variables(self) -> None:
        for name, value in self._variables.items():
            self._variables[name] = os.environ.get(name)
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def _on_write(self, path: str, change: str) -> None:
        if self._links and self._copy_on_write:
            self._links.unshare(path, change)
        if file_writes.note(self._written, path, change) and self._links:
            # The links will be gone when the list is read.
            self._written.add(os.path.realpath(path))
