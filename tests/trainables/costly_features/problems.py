"""A small problem with missing values, unequal costs and a classifier to ask."""

import numpy as np

from trainables.costly_features.datasets import Dataset, Split
from trainables.costly_features.environment import Environment

PRICE = 0.1
COSTS = np.array([1.0, 2.0, 0.5, 4.0, 0.25, 3.0])
CLASSES = 2
ASK = CLASSES
FIRST_FEATURE = CLASSES + 1


def split():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(12, len(COSTS))).astype(np.float32)
    features[rng.random(features.shape) < 0.2] = np.nan
    return Split(features, rng.integers(CLASSES, size=12), rng.integers(CLASSES, size=12))


def environment():
    rows = split()
    data = Dataset(rows, rows, rows, COSTS, list("abcdef"), ["no", "yes"], 0 * COSTS, COSTS**0)
    return Environment(data, rows, rows.hpc, "cpu")


def for_sale(row, bought):
    return [j for j, x in enumerate(split().features[row]) if not np.isnan(x) and j not in bought]


def legal_actions(row, bought):
    return [*range(FIRST_FEATURE), *(FIRST_FEATURE + j for j in for_sale(row, bought))]


def reward(row, bought, action):
    rows = split()
    if action < ASK:
        return -float(action != rows.labels[row])
    if action == ASK:
        wrong = rows.hpc[row] != rows.labels[row]
        return -float(wrong) - PRICE * COSTS[for_sale(row, bought)].sum()
    return -PRICE * COSTS[action - FIRST_FEATURE]


def state(row, bought):
    mask = np.isin(np.arange(len(COSTS)), list(bought))
    return np.concatenate([np.where(mask, split().features[row], 0), mask]).astype(np.float32)
