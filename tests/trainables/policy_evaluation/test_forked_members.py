import itertools

import numpy as np
import pytest

from tests.trainables.policy_evaluation import problems
from tests.trainables.policy_evaluation.naive import Naive
from tests.trainables.policy_evaluation.problems import assert_same, build, members, path

DATA = problems.dataset(n=120)
STRIDE = 40
"""The gradients between two reports."""


def forked(name, old, new, reports):
    parents = build(name, old, DATA)
    path(parents, reports)
    cohort = build(name, new, DATA)
    cohort.load([parents.state(position) for position in range(len(old))])
    return cohort, parents


@pytest.mark.parametrize("name", ["svrg", "batch_svrg", "scsg", "saga", "gtd2"])
@pytest.mark.parametrize("reports", [1, 4, 8])
def test_a_fork_agrees_with_the_formulas(name, reports):
    first, second, third = members(name)
    old, new = [first, second, {**third, "sigma_theta": 0.0}], [third, second, first]
    cohort, parents = forked(name, old, new, reports)
    found = path(cohort, 6)
    np.testing.assert_array_equal(found[:, 1], path(parents, 6)[:, 1])
    resolve = problems.SPEC[name].resolve
    for position in range(3):
        naive = Naive(resolve(old[position]), DATA, problems.SEED)
        points = itertools.islice(getattr(naive, name)(), STRIDE - 1, None, STRIDE)
        list(itertools.islice(points, reports))
        naive.use(resolve(new[position]))
        assert_same(found[:, position], list(itertools.islice(points, 6)))


def test_a_fork_with_a_shorter_epoch_starts_the_next_one():
    old, new = (members("svrg", inner_loop_multiplier=ratio) for ratio in (3.0, 1 / 3))
    cohort, _ = forked("svrg", old, new, reports=7)
    start = np.array([list(cohort.weights(position).values()) for position in range(3)])
    found = path(cohort, 4)
    assert_same(found[:3], [start] * 3)  # the new snapshot costs a pass
    assert np.abs(found[3] - start).max() > 1e-3


def test_a_fork_that_reports_more_often_goes_on_from_the_same_pass():
    cohort, parents = forked("gtd2", members("gtd2"), members("gtd2", reports_per_pass=6), 3)
    assert_same(path(cohort, 6)[1::2], path(parents, 3))
    assert cohort.step()[0]["pass"] == pytest.approx(2 + 1 / 6)
