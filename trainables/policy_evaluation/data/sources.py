"""From the resolved `data` options to a dataset, in memory or on disk.

A generator or a layout is imported when it is used: a sweep waits for its data before it starts.
"""

import importlib
import logging
import shutil
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from trainables.errors import DataError, SettingError
from trainables.learner import Params
from trainables.policy_evaluation.data.dataset import Dataset, Progress, Recording
from trainables.policy_evaluation.data.options import plain_name

_log = logging.getLogger("trainables")


def prepare(options: Params) -> Dataset:
    if "path" not in options:
        return Dataset.of(generate(options), options["generator"])
    path = Path(options["path"])
    recording = read(path, options["gamma"])
    if options["validation_fraction"]:
        recording = _hold_out(recording, options["validation_fraction"], path)
    return Dataset.of(recording, str(path))


def _generator(options: Params) -> ModuleType:
    is_mdp = plain_name(options["generator"]) == plain_name("random_mdp")
    return importlib.import_module(".random_mdp" if is_mdp else ".gymnasium_tasks", __package__)


def generate(options: Params, progress: Progress = lambda count: None) -> Recording:
    recording: Recording = _generator(options).generate(options, progress)
    return recording


def read(path: Path, gamma: float | None = None) -> Recording:
    """A dataset in any layout. `gamma` replaces the stored one."""
    from trainables.policy_evaluation.data import folder, single_file
    from trainables.policy_evaluation.data.arrays import open_arrays, reading

    with reading(path):
        is_folder = path.is_dir()
        if not is_folder and not path.is_file():
            raise DataError(f"{path}: no such file or folder.")
    if is_folder:
        return folder.read(path, gamma)
    with open_arrays(path) as arrays:
        if not folder.holds_layout(arrays):
            return single_file.read(arrays, gamma)
    return folder.read(path.parent, gamma, hdf5=path)


def make(options: Params, path: Path, layout: str | None, progress: Progress) -> Dataset:
    """Generate a dataset and write it to `path`, which must not exist. Nothing is left on failure.

    A name that ends in one of `single_file.SUFFIXES` gets one file, any other a folder in `layout`.
    """
    from trainables.policy_evaluation.data import folder, single_file

    single = path.suffix.lower() in single_file.SUFFIXES
    if single:
        if layout is not None:
            raise SettingError("layout", f"is for folders, but {path} names a single file.")
        n = options["transitions"] + options["validation_transitions"]
        single_file.check_writable(path, n, _generator(options).feature_count(options))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.touch(exist_ok=False) if single else path.mkdir()
    except FileExistsError:
        raise DataError(f"{path}: already exists, and is never overwritten.") from None
    try:
        recording = generate(options, progress)
        dataset = Dataset.of(recording, options["generator"])
        if single:
            single_file.write(recording, path)
        else:
            folder.write(recording, dataset.moments.C_inv, path, layout or "numpy")
    except BaseException:
        path.unlink() if single else shutil.rmtree(path)
        raise
    return dataset


def _hold_out(recording: Recording, fraction: float, path: Path) -> Recording:
    train = recording.train
    if recording.held_out is not None:
        raise DataError(f"{path}: already holds out transitions. Remove data.validation_fraction.")
    if len(train) < 2:
        raise DataError(f"{path}: has only one transition, so none can be held out.")
    cut = min(max(round(len(train) * (1 - fraction)), 1), len(train) - 1)
    starts = np.flatnonzero(train.restarts)[1:]
    near = starts[np.abs(starts - cut) <= min(cut, len(train) - cut) / 2]
    if len(near):
        cut = int(near[np.abs(near - cut).argmin()])
    else:
        _log.warning(f"{path}: no episode starts near transition {cut:,}, so one is cut there.")
        train.restarts[cut] = True
    return replace(recording, train=train[:cut], held_out=train[cut:])
