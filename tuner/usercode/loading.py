"""Finds the object that `trainable` names, and shows import errors as the user's own."""

import contextlib
import importlib
import importlib.util
import sys
import tempfile
import traceback
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import trainables
from trainables import SettingError
from trainables.errors import hint
from tuner.usercode import optuna_scripts, process_tags
from tuner.usercode.global_rng import GlobalRngState
from tuner.usercode.report_router import ReportRouter
from tuner.usercode.run_context import RunContext
from tuner.usercode.tune_session import TuneSession
from tuner.usercode.workspace import UncachedLoader, Workspace

_NOT_THE_USERS = (
    str(Path(__file__).parents[1]) + "/",
    str(Path(trainables.__file__).parent) + "/",
    str(Path(importlib.__file__).parent) + "/",
    contextlib.__file__,
    "<frozen ",
)


class _CurrentErrorStream:
    """A logging handler keeps the stream that it saw at import; this one follows the trial."""

    def __init__(self) -> None:
        self._original = sys.stderr
        self._writing = False

    def write(self, text: str) -> int:
        # The current stream may be this one, or a wrapper of it.
        if self._writing:
            return self._original.write(text)
        self._writing = True
        try:
            return sys.stderr.write(text)
        finally:
            self._writing = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class _SessionAtImport(TuneSession):
    """Top-level code may ask Tune for its context, but belongs to no run."""

    loaded_checkpoint = None

    def __init__(self) -> None:
        super().__init__(RunContext("import", Path(tempfile.gettempdir())), lambda *report: None)

    def report(self, metrics: Mapping[str, Any], checkpoint: Any = None) -> None:
        """Ignore the report."""


@contextlib.contextmanager
def importing(what: str, workspace: Workspace) -> Iterator[None]:
    """Runs users' top-level code, so that every process gets the same draws and stays offline."""
    router = ReportRouter({}, lambda row, step: None, _SessionAtImport())
    rng = GlobalRngState(0)
    # Standard output may be carrying a command's result.
    output: Any = _CurrentErrorStream()
    try:
        with (
            workspace,
            process_tags.tagging(process_tags.new_tag(watched=False)),
            router,
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            rng.take_turn()
            yield
    except SettingError:
        raise
    except (Exception, SystemExit) as error:
        problem = f"importing {what} failed:\n{users_traceback(error)}"
        if isinstance(error, SystemExit):
            problem += '\nPut the code that runs it as a script under if __name__ == "__main__".'
        raise SettingError("trainable", problem) from None
    finally:
        rng.release()
        router.close()


def users_traceback(error: BaseException) -> str:
    whole = traceback.TracebackException.from_exception(error)
    part: traceback.TracebackException | None = whole
    while part is not None:
        part.stack[:] = [one for one in part.stack if not one.filename.startswith(_NOT_THE_USERS)]
        part = part.__cause__ or part.__context__
    return "".join(whole.format()).rstrip()


def find(reference: str, folder: Path) -> tuple[Any, Workspace]:
    """The object "train.py:fit" or "pkg.module:Class", and the workspace that it runs in."""
    place, _, name = (part.strip() for part in reference.rpartition(":"))
    if not (place and name):
        script = place or name
        raise SettingError(
            "trainable",
            f"name a function or class, as in {script}:fit; or write program: {script}.",
        )
    if "<" in name or (place == "__main__" and not hasattr(sys.modules[place], name.split(".")[0])):
        raise SettingError(
            "trainable",
            f"{name} was given from Python and cannot be imported. Give it again from Python, or"
            " move it to a file and name it, as in train.py:fit.",
        )
    is_file = place.endswith(".py") or "/" in place
    file = existing_file("trainable", place, folder) if is_file else None
    root, module_name = _import_name(file) if file else (folder, place)
    workspace = Workspace(folder, place, [str(file.parent), str(root)] if file else [])
    with importing(place, workspace):
        found: Any = _run(file, module_name, workspace) if file else importlib.import_module(place)
        for part in name.split("."):
            if not hasattr(found, part):
                raise SettingError(
                    "trainable", f"{place} has no {name}. {hint(part, _candidates(found))}"
                )
            found = getattr(found, part)
    return found, workspace


def existing_file(key: str, written: str, folder: Path) -> Path:
    file = (folder / Path(written).expanduser()).resolve()
    if file.is_file():
        return file
    beside = sorted(other.name for other in file.parent.glob(f"*{file.suffix or '.py'}"))
    advice = hint(file.name, beside) if beside else ""
    problem = f"there is no file {file} (paths are relative to the sweep file). {advice}"
    raise SettingError(key, problem.strip())


def _import_name(file: Path) -> tuple[Path, str]:
    """The path entry and name that `file` has as part of its package, for relative imports."""
    root, parts = file.parent, [file.stem.replace(".", "_")]
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root, parts = root.parent, [root.name, *parts]
    return root, ".".join(parts)


def _run(file: Path, name: str, workspace: Workspace) -> ModuleType:
    package = name.rpartition(".")[0]
    if package:
        importlib.import_module(package)
    loaded = sys.modules.get(name)
    if loaded is not None and file in workspace.files():
        return loaded
    if loaded is not None:
        # The name is a library's, as in random.py, or the caller imported an earlier version.
        name += "_of_the_sweep"
    spec = importlib.util.spec_from_file_location(name, loader=UncachedLoader(name, str(file)))
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    workspace.adopt(name)
    with optuna_scripts.without_its_search(file):
        spec.loader.exec_module(module)
    return module


def _candidates(owner: Any) -> list[str]:
    home = getattr(owner, "__name__", None)
    return [
        name
        for name, value in vars(owner).items()
        if isinstance(value, trainables.Spec)
        or (callable(value) and getattr(value, "__module__", None) == home)
    ]
