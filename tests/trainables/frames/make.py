"""Writes the pickles in this folder. Run it under each version of pandas: python make.py FOLDER."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd


def frames():
    facts = {"num_data": 6, "nFeatures": 2, "gamma": 0.9, "env": "toy", "rbf": True, "seed": None}
    yield "info", pd.DataFrame([facts])
    table = pd.DataFrame(
        {"avg": [0.5, np.nan, -2.0], "count": [1, 2, 3], "std": [1.0, 2.0, 4.0]},
        index=["age", "größe", "pulse"],
    )
    table["cost"] = np.array([1, 2, 3], dtype="float32")
    yield "table", table


if __name__ == "__main__":
    for name, frame in frames():
        frame.to_pickle(str(Path(sys.argv[1]) / f"{name}-{pd.__version__}.pkl"))
