"""RBF support-vector machines: the high-performance classifier, and the baseline's classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import KFold
from sklearn.svm import SVC

from trainables.costly_features.datasets import Dataset, Labels

# An SVM's time grows with the square of its rows.
_MAX_ROWS = 5000


def hpc_answers(data: Dataset) -> list[Labels]:
    """The answers on training, validation and test rows: the data's own, else an SVM's.

    The SVM answers each training row without having seen it, or the agent would overrate it.
    """
    splits = (data.train, data.validation, data.test)
    given = [split.hpc for split in splits if split.hpc is not None]
    if given:
        return given
    svm = best_svm(data, list(range(len(data.costs))), gammas=(0.1, 1, 10))
    answers = [svm.predict(np.nan_to_num(split.features)) for split in splits]
    seen = _fitted_rows(data)
    features, labels = np.nan_to_num(data.train.features[seen]), data.train.labels[seen]
    for fit, held_out in KFold(min(5, len(seen))).split(seen):
        if len(set(labels[fit])) > 1:
            fold = clone(svm).fit(features[fit], labels[fit])
            answers[0][seen[held_out]] = fold.predict(features[held_out])
    return answers


def best_svm(data: Dataset, columns: Sequence[int], gammas: Sequence[float] = (1,)) -> Any:
    """The SVM on these features that does best on validation. γ is in units of 1 / features."""
    rows = _fitted_rows(data)
    train = np.nan_to_num(data.train.features[rows][:, columns]), data.train.labels[rows]
    validation = (
        np.nan_to_num(data.validation.features[:_MAX_ROWS, columns]),
        data.validation.labels[:_MAX_ROWS],
    )
    fitted = (
        SVC(C=c, gamma=gamma / len(columns)).fit(*train) for c in (1, 10, 100) for gamma in gammas
    )
    return max(fitted, key=lambda svm: svm.score(*validation))


def _fitted_rows(data: Dataset) -> Labels:
    return np.random.default_rng(0).permutation(len(data.train.labels))[:_MAX_ROWS]
