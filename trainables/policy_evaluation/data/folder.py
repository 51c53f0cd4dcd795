"""The two folder layouts of Peng's code: a feature table, and rows (s, a, r, s') that index it."""

from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from trainables.errors import DataError
from trainables.policy_evaluation.data.arrays import Arrays, DiskArray, npy_files, open_arrays
from trainables.policy_evaluation.data.dataset import RIDGE, Floats, Recording, Transitions, blocks
from trainables.policy_evaluation.data.facts import Facts, choose_gamma, read_facts
from trainables.policy_evaluation.data.options import MAX_TRANSITIONS

HDF5_FILE = "data.hdf5"
_ROWS = "n × 4 (s, a, r, s')"
_TOLERANCE = 1e-4  # of the largest entry; allows for matrices that were summed in float32


class _Names(NamedTuple):
    features: str
    train: str
    A: str
    b: str
    C: str
    C_inv: str
    held_out: str
    restarts: str


_HDF5 = _Names("phi", "trans_data", "A", "b", "C", "C_inv", "validation_data", "restarts")
_NUMPY = _Names("Phi.npy", "Trans_data.npy", *(f"{name}.npy" for name in _HDF5[2:]))


def holds_layout(arrays: Arrays) -> bool:
    """Whether `arrays` are those of a folder's data.hdf5."""
    return _HDF5.train in arrays


def read(folder: Path, gamma: float | None, hdf5: Path | None = None) -> Recording:
    """The dataset in `folder`. `hdf5` names the file with its arrays, if the user did."""
    with ExitStack() as files:
        if hdf5 is None and any((folder / name).exists() for name in _NUMPY[:2]):
            names, arrays = _NUMPY, npy_files(folder, list(_NUMPY))
        elif (hdf5 := hdf5 or folder / HDF5_FILE).exists():
            names, arrays = _HDF5, files.enter_context(open_arrays(hdf5))
        else:
            raise DataError(
                f"{folder}: is not a dataset: it has neither Phi.npy and Trans_data.npy "
                f"nor {HDF5_FILE}."
            )
        facts = read_facts(folder)
        gamma = choose_gamma(gamma, facts.gamma, facts.path, "put it in mdp_info.pkl or .txt")
        train, held_out = _read_transitions(arrays, names, facts)
        gammas = [gamma] if facts.gamma is None else [gamma, facts.gamma]
        _check_matrices(arrays, names, train, gammas)
    starts = ["init_theta.npy", "init_omega.npy"]
    stored = npy_files(folder, starts)
    theta0, omega0 = (stored.vector(name, train.features.shape[1]) for name in starts)
    return Recording(train, gamma, held_out or None, theta0, omega0)


def _read_transitions(
    arrays: Arrays, names: _Names, facts: Facts
) -> tuple[Transitions, Transitions]:
    table = arrays[names.features]
    size, d = table.table_shape("states × features")
    parts = [arrays[names.train], *([arrays[names.held_out]] if names.held_out in arrays else [])]
    lengths = [part.table_shape(_ROWS)[0] for part in parts]
    n, total = lengths[0], sum(lengths)
    if max(lengths) > MAX_TRANSITIONS:
        raise parts[0].fail(f"is over the limit of {MAX_TRANSITIONS:,} transitions.")
    if parts[0].table_shape(_ROWS)[1] != 4:
        raise parts[0].fail(f"has shape {parts[0].shape}, but must be {_ROWS}.")
    for stored, key, actual in ((parts[0], "num_data", n), (table, "nFeatures", d)):
        said = getattr(facts, key)
        if said not in (None, actual):
            raise stored.fail(f"has shape {stored.shape}, but {facts.path} has {key} {said:.12g}.")

    features = table.read((size, d), "states × features")
    states, next_states = np.empty(total, np.int32), np.empty(total, np.int32)
    whole = Transitions(features, states, next_states, np.empty(total), np.ones(total, bool))
    train, held_out = whole[:n], whole[n:]
    for stored, part in zip(parts, (train, held_out), strict=False):
        _fill(part, stored, names.features)
    if names.restarts in arrays:
        whole.restarts[arrays[names.restarts].flags(total)] = True
    return train, held_out


def _fill(into: Transitions, stored: DiskArray, table: str) -> None:
    features = into.features
    for place, rows in stored.rows((len(into), 4), _ROWS):
        indices = rows[:, [0, 3]]
        wrong = (indices < 0) | (indices >= len(features)) | (indices != np.floor(indices))
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            raise stored.fail(
                f"row {place.start + row} has {('state', 'next state')[column]} index "
                f"{indices[row, column]:.12g}, out of range: it must be a whole number "
                f"from 0 to {len(features) - 1}, a row of {table}."
            )
        into.states[place], into.next_states[place] = indices.T
        into.rewards[place] = rows[:, 2]
    # Equal features may sit in different rows: the HDF5 layout often has two for each transition.
    into.restarts[1:] = into.states[1:] != into.next_states[:-1]
    moved = np.flatnonzero(into.restarts)[1:]
    for block in blocks(len(moved), features.shape[1]):
        t = moved[block]
        differ = features[into.states[t]] != features[into.next_states[t - 1]]
        into.restarts[t] = differ.any(axis=1)


@np.errstate(all="ignore")
def _check_matrices(arrays: Arrays, names: _Names, train: Transitions, gammas: list[float]) -> None:
    """Stored matrices are never used, but one that differs shows that something is mixed up."""
    _, b, C = train.means(gammas[0])
    if not np.isfinite(C).all():
        return  # `Dataset.of` says why
    ridges = (0.0, RIDGE * np.eye(len(b)))
    advice = "If the transitions are right, remove it: it is computed from them."
    allowed = {
        names.A: [train.means(gamma)[0] + ridge for gamma in gammas for ridge in ridges],
        names.b: [b],
        names.C: [C + ridge for ridge in ridges],
    }
    why = f"there are {len(b)} features"
    for name, candidates in allowed.items():
        if name in arrays:
            stored = arrays[name].read(candidates[0].shape, why)
            gap = min(_gap(stored, candidate) for candidate in candidates)
            if gap > _TOLERANCE:
                discount = f" at gamma {gammas[0]:g}" if name == names.A else ""
                raise arrays[name].fail(
                    f"disagrees with the transitions{discount}, "
                    f"by {gap:.2g} of the largest entry. {advice}"
                )
    # Inverses of a nearly singular C differ too much from one method to the next to be judged.
    if names.C_inv in arrays and np.linalg.cond(C) < 1e8:
        inverse = arrays[names.C_inv].read(C.shape, why)
        inverted = (C + times * ridges[1] for times in range(3))
        if not any(_gap(each @ inverse @ each, each) < 10 * _TOLERANCE for each in inverted):
            raise arrays[names.C_inv].fail(
                f"disagrees with the transitions: it is not the inverse of their C. {advice}"
            )


def _gap(stored: Floats, computed: Floats) -> float:
    return float(np.abs(stored - computed).max() / max(np.abs(computed).max(), 1e-9))


def write(recording: Recording, C_inv: Floats, folder: Path, layout: str) -> None:
    """Fill the empty `folder`. A terminated transition leads to a row of zeros."""
    import pandas as pd

    train, held_out = recording.train, recording.held_out
    names = _HDF5 if layout == "hdf5" else _NUMPY
    matrices = dict(zip(names[2:6], (*train.means(recording.gamma), C_inv), strict=True))
    arrays = {names.features: train.features, names.restarts: train.restarts}
    assert recording.actions is not None
    arrays[names.train] = _rows(train, recording.actions[: len(train)])
    if held_out is not None:
        arrays[names.held_out] = _rows(held_out, recording.actions[len(train) :])
        arrays[names.restarts] = np.append(train.restarts, held_out.restarts)
    if layout == "hdf5":
        import h5py

        with h5py.File(folder / HDF5_FILE, "w") as file:
            file.update(arrays | {name: matrix[None] for name, matrix in matrices.items()})
    else:
        for name, array in (arrays | matrices).items():
            np.save(folder / name, array)
    facts = {"num_data": len(train), "nFeatures": len(C_inv), "gamma": recording.gamma}
    # Labels of dtype object, as pandas 1 and 2 cannot unpickle the text dtype of pandas 3.
    frame = pd.DataFrame([facts]).set_axis(pd.Index(list(facts), dtype=object), axis="columns")
    frame.to_pickle(folder / "mdp_info.pkl", protocol=4)
    (folder / "mdp_info.txt").write_text("".join(f"{k} >>> {v}\n" for k, v in facts.items()))


def _rows(part: Transitions, actions: np.typing.NDArray[np.int16]) -> Floats:
    return np.stack([part.states, actions, part.rewards, part.next_states], axis=1, dtype=float)
