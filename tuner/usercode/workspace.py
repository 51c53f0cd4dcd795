"""Where users' Python code runs: its folder, its import path and its own modules."""

import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import ClassVar, Self

from tuner.environment import environment
from tuner.usercode import wandb_runs


class UncachedLoader(SourceFileLoader):
    """Compiles the source itself: a .pyc misses an edit that keeps the size and the second."""

    on_import: ClassVar[list[Callable[[ModuleType], None]]] = []
    """These are called with each module of the user's, before its code runs."""

    def exec_module(self, module: ModuleType) -> None:
        for action in self.on_import:
            action(module)
        super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class Workspace:
    """Inside `with`, the process looks as if `script` had been started in `folder`.

    Entries may overlap, one for each live learner. Making a workspace forgets the modules of
    earlier ones, because a worker outlives its sweep and the next may have files of the same names.
    Entering a workspace brings its modules back, so compared learners may share file names too.
    """

    _own_modules: ClassVar[set[str]] = set()
    _installed: ClassVar[dict[str, ModuleType]] = {}
    """The `_modules` of the workspace whose modules are in `sys.modules` now."""
    _by_paths: ClassVar[dict[tuple[str, ...], dict[str, ModuleType]] | None] = None

    @staticmethod
    @contextlib.contextmanager
    def side_by_side() -> Iterator[None]:
        """Let the workspaces made in this block share their modules, if their paths agree."""
        Workspace._by_paths = {}
        try:
            yield
        finally:
            Workspace._by_paths = None

    def __init__(self, folder: Path, script: str, more_paths: Sequence[str] = ()) -> None:
        self.folder = folder
        self._script = script
        self._paths = list(dict.fromkeys([*more_paths, str(folder)]))
        self._entries = 0
        self._variables = contextlib.ExitStack()
        shared = {} if Workspace._by_paths is None else Workspace._by_paths
        self._modules = shared.setdefault(tuple(self._paths), {})
        self._install_modules()
        importlib.invalidate_caches()

    def __enter__(self) -> Self:
        self._install_modules()
        if self._entries == 0:
            # A descriptor, because a worker's own folder may have been deleted under it.
            self._outer_folder = os.open(".", os.O_RDONLY)
            os.chdir(self.folder)
            self._outer_paths, self._outer_argv = list(sys.path), sys.argv
            sys.path[:0] = self._paths
            sys.argv = [self._script]
            self._variables.enter_context(environment(wandb_runs.ENVIRONMENT))
            sys.meta_path.insert(sys.meta_path.index(PathFinder), self)
        self._entries += 1
        return self

    def __exit__(self, *error: object) -> None:
        self._entries -= 1
        if self._entries > 0:
            return
        sys.meta_path.remove(self)
        # What the code added to the path as it was imported, its trials need too, in any folder.
        own = filter(self._is_own, sys.path)
        self._paths = list(dict.fromkeys(os.path.join(self.folder, one) for one in own))  # noqa: PTH118
        sys.path[:], sys.argv = self._outer_paths, self._outer_argv
        self._variables.close()
        os.fchdir(self._outer_folder)
        os.close(self._outer_folder)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Finds what Python would, and notes which modules are the user's own."""
        if path is not None and name.partition(".")[0] not in self._own_modules:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec is None:
            return None
        location = next(iter(spec.submodule_search_locations or [spec.origin or ""]))
        if path is not None or self._is_own(str(Path(location).parent)):
            self.adopt(name)
            if isinstance(spec.loader, SourceFileLoader):
                spec.loader = UncachedLoader(name, spec.loader.path)
        return spec

    def adopt(self, name: str) -> None:
        """Count the module `name` among the user's own."""
        self._own_modules.add(name)

    def files(self) -> list[Path]:
        """The files of the user's own modules that are loaded."""
        names = (getattr(sys.modules.get(name), "__file__", None) for name in self._own_modules)
        return sorted(Path(name) for name in names if name)

    def _install_modules(self) -> None:
        if Workspace._installed is not self._modules:
            for name in Workspace._own_modules & sys.modules.keys():
                Workspace._installed[name] = sys.modules.pop(name)
            sys.modules.update(self._modules)
            Workspace._installed, Workspace._own_modules = self._modules, set(self._modules)

    def _is_own(self, entry: str) -> bool:
        return entry in self._paths or not (entry in self._outer_paths or is_installed(entry))


def is_installed(path: str) -> bool:
    """Whether `path` belongs to Python or to an installed package."""
    parts = Path(path).parts
    standard = Path(path).is_relative_to(Path(os.__file__).parent)
    return standard or "site-packages" in parts or "dist-packages" in parts
