import numpy as np
import pytest

from trainables.differential_evolution import operators
from trainables.differential_evolution.operators import MUTATIONS, Donors

# The paper's numbering, as the weight that each point gets when F = 0.3 and F₂ = 0.7.
WEIGHTS = {
    1: {"best": 1, "r1": 0.3, "r2": -0.3},
    2: {"best": 1, "r1": 0.3, "r2": -0.3, "r3": 0.3, "r4": -0.3},
    3: {"r1": 1, "r2": 0.3, "r3": -0.3},
    4: {"r1": 1, "r2": 0.3, "r3": -0.3, "r4": 0.3, "r5": -0.3},
    5: {"x": 0.7, "best": 0.3, "r1": 0.3, "r2": -0.3},
    6: {"r1": 1, "best": 0.3, "r2": -0.3, "r3": 0.3, "r4": -0.3},
    7: {"x": 0.7, "r1": 0.3, "r2": 0.3, "r3": -0.3},
    8: {"x": 0.7, "q": 0.3, "r1": 0.3, "r2": -0.3},
    9: {"c1": 1, "c2": 0.3, "c3": -0.3},
    10: {"n": 1, "r1": 0.3, "r2": -0.3},
    11: {"x": 0.7, "q": 0.3, "r1": 0.3, "a2": -0.3},
    12: {"x": 0.7, "q": 0.3, "r1": 1.4, "a2": -0.7, "a3": -0.7},
    13: {"x": 1, "r1": 0.3, "a2": -0.3},
    14: {"r1": 0.3, "q": 0.21, "r2": -0.21},
}


def donors(places, costs, archived=0, p=0.0, copies=2000):
    """Copies of one population on a line; the archive holds −1, −2 and so on."""
    points = np.tile(np.array(places, float)[:, None], (copies, 1, 1))
    archive = np.tile(-1.0 - np.arange(len(places))[:, None], (copies, 1, 1))
    costs, rng = np.tile(costs, (copies, 1)), np.random.default_rng(0)
    drawn = operators.draw_donors(
        points, costs, archive, np.full(copies, archived), np.broadcast_to(p, costs.shape), rng
    )
    return Donors(*(np.broadcast_to(donor, points.shape)[..., 0] for donor in drawn))


def crossed(kind, cr, dimension=4):
    """Coordinates of the parent are 0, of the mutant 1 and of the elite 2."""
    ones = np.ones((1, 20_000, dimension))
    chosen = np.full((1, 20_000), operators.CROSSOVERS.index(kind))
    rates, rng = np.full(chosen.shape, cr), np.random.default_rng(0)
    return operators.cross(chosen, 0 * ones, 2 * ones, ones, rates, rng)[0]


@pytest.mark.parametrize("number", range(1, len(MUTATIONS) + 1))
def test_each_mutation_is_its_formula(number):
    axes = Donors(*np.eye(len(Donors._fields))[:, None, None])
    one = np.ones((1, 1))
    mutant = operators.mutate(np.array([[number - 1]]), axes, 0.3 * one, 0.7 * one)
    assert mutant[0, 0] == pytest.approx([WEIGHTS[number].get(name, 0) for name in Donors._fields])


def test_random_donors_are_distinct_others_drawn_evenly():
    d = donors(range(6), np.arange(6))
    for group in [(d.x, d.r1, d.r2, d.r3, d.r4, d.r5), (d.x, d.r1, d.a2, d.a3), (d.x, *d[-3:])]:
        assert (np.diff(np.sort(group, axis=0), axis=0) > 0).all()
    for donor in (d.r1, d.r5, d.a2):
        shares = np.bincount(donor[:, 0].astype(int)) / 2000
        assert shares == pytest.approx([0, 0.2, 0.2, 0.2, 0.2, 0.2], abs=0.03)


def test_archive_donors_come_from_the_rows_in_use():
    d = donors(range(6), np.arange(6), archived=2)
    assert set(d.a2.ravel()) == set(d.a3.ravel()) == set(range(-2, 6))
    assert d.r1.min() == 0


def test_each_individual_draws_from_its_own_share_of_the_best():
    d = donors(range(10), -np.arange(10), p=[0, 0.39, 1, *[0] * 7])
    assert (d.best == 9).all()
    assert [set(d.q[:, i]) for i in range(3)] == [{8, 9}, {7, 8, 9}, set(range(10))]


def test_near_donors_are_likelier():
    places = np.array([0, 1, 2, 3, 4, 30])
    first = donors(places, np.arange(6), copies=8000).c1[:, 0]
    weights = 1 - places[1:] / places.sum()
    shares = [(first == place).mean() for place in places[1:]]
    assert shares == pytest.approx(weights / weights.sum(), abs=0.015)


def test_the_local_best_is_the_best_of_the_nearest_tenth():
    places, costs = np.random.default_rng(1).random((2, 30))
    nearest = [sorted(range(30), key=lambda j: abs(places[j] - place))[:4] for place in places]
    expected = [places[min(group, key=costs.__getitem__)] for group in nearest]
    assert donors(places, costs, copies=1).n[0].tolist() == expected


def test_a_collapsed_population_still_has_donors():
    assert (np.array(donors([0.5] * 6, np.zeros(6), copies=1)) == 0.5).all()


def test_a_coordinate_out_of_range_goes_halfway_to_the_bound():
    found = operators.repair(np.array([-3, 0, 0.9, 1, 7]), np.full(5, 0.4))
    assert found == pytest.approx([0.2, 0, 0.9, 1, 0.7])


@pytest.mark.parametrize(("kind", "base"), [("binomial", 0), ("p_binomial", 2)])
def test_binomial_crossovers_take_one_coordinate_and_each_other_by_chance(kind, base):
    trials = crossed(kind, 0.5)
    assert set(trials.ravel()) == {base, 1}
    counts = np.bincount((trials == 1).sum(1)) / len(trials)
    assert counts == pytest.approx([0, 1 / 8, 3 / 8, 3 / 8, 1 / 8], abs=0.01)
    assert (crossed(kind, 0) == 1).mean(0) == pytest.approx([0.25] * 4, abs=0.01)


def test_exponential_crossover_takes_one_cyclic_run_of_geometric_length():
    trials = crossed("exponential", 0.5)
    assert ((trials != np.roll(trials, 1, axis=1)).sum(1) <= 2).all()
    lengths = np.bincount(trials.sum(1).astype(int)) / len(trials)
    assert lengths == pytest.approx([0, 1 / 2, 1 / 4, 1 / 8, 1 / 8], abs=0.01)
    assert np.ptp(trials.mean(0)) < 0.02
