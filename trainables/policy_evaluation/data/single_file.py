"""One .npz or HDF5 file with a row of features and of next_features for each transition."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.errors import DataError
from trainables.policy_evaluation.data.arrays import Arrays
from trainables.policy_evaluation.data.dataset import Floats, Recording, Transitions
from trainables.policy_evaluation.data.facts import choose_gamma
from trainables.policy_evaluation.data.options import MAX_TRANSITIONS

SUFFIXES = (".npz", ".h5", ".hdf5")
MAX_WRITTEN_VALUES = 100_000_000
_MARKS = ("terminated", "truncated", "validation")

_log = logging.getLogger("trainables")


def read(arrays: Arrays, gamma: float | None) -> Recording:
    n, d = arrays["features"].table_shape("transitions × features")
    if n > MAX_TRANSITIONS:
        raise arrays["features"].fail(f"is over the limit of {MAX_TRANSITIONS:,} transitions.")
    stored = float(arrays["gamma"].read((1,), "it is one number")[0]) if "gamma" in arrays else None
    gamma = choose_gamma(gamma, stored, arrays.path, "store it in the file as gamma")
    for name in arrays:
        if name not in _MARKS and name.lower().startswith(("done", "term", "trunc", "timeout")):
            _log.warning(
                f"{arrays.path}: {name} is ignored. "
                "The ends of episodes are read from terminated and truncated."
            )
    rewards = arrays["rewards"].read((n,), "one reward for each row of features")
    terminated, truncated, held = (
        arrays[name].flags(n) if name in arrays else np.zeros(n, bool) for name in _MARKS
    )
    features, next_states = _shared_table(arrays, terminated, d)
    states = np.arange(n, dtype=np.int32)
    ends = terminated | truncated
    if "truncated" not in arrays:
        ends |= next_states != states + 1
    restarts = np.append(True, ends[:-1] | (held[1:] != held[:-1]))
    whole = Transitions(features, states, next_states, rewards, restarts)
    if held.all():
        raise arrays["validation"].fail("holds out every transition, which leaves none to train.")
    theta0, omega0 = (arrays.vector(name, d) for name in ("init_theta", "init_omega"))
    return Recording(whole[~held], gamma, whole[held] or None, theta0, omega0)


def _shared_table(
    arrays: Arrays, terminated: NDArray[np.bool_], d: int
) -> tuple[Floats, NDArray[np.int32]]:
    """Every φ, a row of zeros, then each φ' that is not the next φ; and the row of each φ'."""
    n, why = len(terminated), "the shape of features"
    table = np.zeros((n + 1, d))
    arrays["features"].read((n, d), why, out=table)
    next_states = np.where(terminated, n, np.arange(1, n + 1)).astype(np.int32)
    for place, rows in arrays["next_features"].rows((n, d), why):
        new = (rows != table[place.start + 1 : place.stop + 1]).any(axis=1) & ~terminated[place]
        size = len(table)
        table.resize((size + int(new.sum()), d), refcheck=False)  # in place; no view is alive
        table[size:] = rows[new]
        next_states[place][new] = np.arange(size, len(table))
    return table, next_states


def check_writable(path: Path, n: int, d: int) -> None:
    if n * d > MAX_WRITTEN_VALUES:
        raise DataError(
            f"{path}: a single file repeats the features for each transition, and is written only "
            f"up to {MAX_WRITTEN_VALUES:,} transitions × features. Write a folder."
        )


def write(recording: Recording, path: Path) -> None:
    parts = [part for part in (recording.train, recording.held_out) if part is not None]
    table = recording.train.features
    states, next_states, rewards, restarts = (
        np.concatenate([getattr(part, column) for part in parts])
        for column in ("states", "next_states", "rewards", "restarts")
    )
    terminated = np.isin(next_states, np.flatnonzero(~table.any(axis=1)))
    arrays: dict[str, Any] = {
        "features": table[states],
        "next_features": table[next_states],
        "rewards": rewards,
        "terminated": terminated,
        "truncated": np.roll(restarts, -1) & ~terminated,
        "validation": np.arange(len(states)) >= len(recording.train),
        "gamma": recording.gamma,
    }
    if path.suffix.lower() == ".npz":
        with path.open("wb") as archive:
            np.savez(archive, **arrays)
    else:
        import h5py

        with h5py.File(path, "w") as file:
            file.update(arrays)
