"""Small datasets written the way users' code writes them, and the page's formulas done naively."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd

GAMMA = 0.9
FRAMES = Path(__file__).parents[2] / "frames"


def naive_means(phis, next_phis, rewards, gamma=GAMMA):
    A = np.mean([np.outer(p, p - gamma * q) for p, q in zip(phis, next_phis, strict=True)], axis=0)
    return A, (rewards[:, None] * phis).mean(axis=0), np.mean([np.outer(p, p) for p in phis], 0)


def spelled_out(transitions):
    """φ, φ' and r, a row for each transition."""
    table = transitions.features
    return table[transitions.states], table[transitions.next_states], transitions.rewards


def assert_means(moments, expected):
    for actual, wanted in zip((moments.A, moments.b, moments.C), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-10, atol=1e-13)


def chain(n=30, d=3):
    """A table of 7 states, and rows (s, a, r, s') in episodes of 10."""
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.integers(1, 7, n), np.zeros(n), rng.normal(size=n), np.zeros(n)])
    rows[:, 3] = np.where(np.arange(1, n + 1) % 10, np.roll(rows[:, 0], -1), 0)
    return rng.random((7, d)), rows


def columns(table, rows):
    return table[rows[:, 0].astype(int)], table[rows[:, 3].astype(int)], rows[:, 2]


def write_folder(folder, layout, table, rows, matrices=True, ridge=0.0, **replaced):
    """`replaced` holds other arrays to store, by their names in the HDF5 layout."""
    A, b, C = naive_means(*columns(table, rows))
    A, C = (matrix + ridge * np.eye(len(b)) for matrix in (A, C))
    stored = {"A": A, "b": b, "C": C, "C_inv": np.linalg.pinv(C)} if matrices else {}
    facts = {"num_data": len(rows), "nFeatures": len(b), "gamma": GAMMA}
    pd.DataFrame([facts]).to_pickle(folder / "mdp_info.pkl")
    if layout == "numpy":
        for name, array in ({"phi": table, "trans_data": rows} | stored | replaced).items():
            np.save(folder / {"phi": "Phi", "trans_data": "Trans_data"}.get(name, name), array)
        return folder
    phi = np.stack(columns(table, rows)[:2], axis=1).reshape(-1, len(b))
    rows = rows.copy()
    rows[:, [0, 3]] = np.arange(len(phi)).reshape(-1, 2)
    arrays = {"phi": phi, "trans_data": rows} | {k: v[None] for k, v in stored.items()} | replaced
    with h5py.File(folder / "data.hdf5", "w") as file:
        phi = arrays.pop("phi")
        file.create_dataset("phi", data=phi, compression="gzip", chunks=(1, *phi.shape[1:]))
        file.update(arrays)
    return folder


def write_file(path, **replaced):
    """`chain()` as one file. An array that is replaced by None is left out."""
    arrays = dict(zip(("features", "next_features", "rewards"), columns(*chain()), strict=True))
    arrays = {name: array for name, array in (arrays | replaced).items() if array is not None}
    if path.suffix == ".npz":
        np.savez_compressed(path, **arrays)
    else:
        with h5py.File(path, "w") as file:
            file.update(arrays)
    return path


def changed(array, place, value):
    array = array.copy()
    array[place] = value
    return array
