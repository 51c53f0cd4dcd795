"""The static subset: the same features for every row, then an SVM."""

import numpy as np
from sklearn.linear_model import RidgeClassifier

from trainables.costly_features.classifiers import best_svm
from trainables.costly_features.datasets import Dataset
from trainables.learner import Metrics


def baselines(data: Dataset, tested: Metrics) -> dict[str, Metrics]:
    """Test scores to set beside an agent whose own are `tested`."""
    cost = tested["cost"]
    return {
        "static subset at the same cost": {"accuracy": static_accuracy(data, cost), "cost": cost}
    }


def static_accuracy(data: Dataset, cost: float) -> float:
    """Test accuracy at `cost`, interpolated between the two nearest prefixes of the ranking."""
    order = ranking(data)
    spent = np.concatenate([[0], np.cumsum(data.costs[order])])
    above = min(int(np.searchsorted(spent, cost, side="right")), len(order))
    accuracies = [_accuracy(data, order[:count]) for count in (above - 1, above)]
    return float(np.interp(cost, spent[above - 1 : above + 1], accuracies))


def ranking(data: Dataset) -> list[int]:
    """Features, best first, by recursive elimination of the least weight for its cost."""
    # scikit-learn's RFE cannot weigh a feature by its cost.
    features = np.nan_to_num(data.train.features).astype(np.float64)
    left, dropped = list(range(len(data.costs))), []
    while left:
        weights = np.atleast_2d(RidgeClassifier().fit(features[:, left], data.train.labels).coef_)
        worth = np.linalg.norm(weights, axis=0) / np.maximum(data.costs[left], 1e-12)
        dropped.append(left.pop(int(worth.argmin())))
    return dropped[::-1]


def _accuracy(data: Dataset, columns: list[int]) -> float:
    if not columns:
        return float(np.mean(data.test.labels == np.bincount(data.train.labels).argmax()))
    features = np.nan_to_num(data.test.features[:, columns])
    return float(best_svm(data, columns).score(features, data.test.labels))
