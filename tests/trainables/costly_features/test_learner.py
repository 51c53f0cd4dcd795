import numpy as np
import pytest
import torch
from sklearn.feature_selection import RFE
from sklearn.linear_model import RidgeClassifier

import trainables
from tests.trainables.built_ins import build, tiny, tiny_data
from trainables.costly_features.baselines import ranking, static_accuracy
from trainables.costly_features.classifiers import hpc_answers
from trainables.costly_features.datasets import Dataset, Split
from trainables.costly_features.learner import DuelingNetwork
from trainables.costly_features.schedule import Schedule, exploration

SPEC = trainables.spec("costly_features")
TINY = tiny("costly_features").params


def dataset(features, labels):
    splits = map(Split, np.split(features.astype(np.float32), 3), np.split(labels, 3))
    ones = np.ones(features.shape[1])
    return Dataset(*splits, ones, [f"x{j}" for j in range(len(ones))], ["a", "b"], 0 * ones, ones)


def test_the_agent_buys_a_feature_to_learn_which_one_to_buy_next():
    # Feature 0 says whether 1 or 2 is the class. Two features suffice; a static pair gets 75%.
    features = np.random.default_rng(0).choice([-1.0, 1.0], (600, 4))
    data = dataset(features, (np.where(features[:, 0] > 0, *features.T[1:3]) > 0).astype(int))
    params = {**TINY, "lambda": 0.05, "lr": 5e-3, "rho": 0.1, "pool_episodes": 500}
    params |= {"batch_steps": 128, "updates_per_pass": 50, "first_drop": 5, "pretrain_steps": 100}
    cohort = SPEC.build([{**params, "exploration_updates": 200}], data, seed=0)
    for _ in range(7):
        cohort.step()
    scores = cohort.test(0)
    assert (scores["accuracy"], scores["cost"]) == (1, 2)
    assert static_accuracy(data, 2) < 0.85


def test_the_reported_return_is_the_best_so_far_and_that_of_the_exported_network():
    cohort = build("costly_features", {**TINY, "lr": 0.3, "lr_factor": 1.0})
    passes = [cohort.step()[0] for _ in range(6)]
    current = [metrics["current_return"] for metrics in passes]
    assert current[-1] < max(current)
    assert [metrics["return"] for metrics in passes] == list(np.maximum.accumulate(current))
    network = DuelingNetwork(26, TINY["width"], 16)
    network.load_state_dict(cohort.weights(0)["network"])
    assert cohort.validation.evaluate(network, 0.02)["return"] == max(current)
    assert cohort.testing.evaluate(network, 0.02) == cohort.test(0)


def test_the_target_moves_rho_of_the_way():
    cohort = build("costly_features", {**TINY, "pretrain": False, "updates_per_pass": 1})
    before = cohort.state(0)["target"]
    cohort.step()
    after = cohort.state(0)
    for name, weight in before.items():
        assert not torch.equal(after["online"][name], weight)
        moved = after["target"][name] - weight
        torch.testing.assert_close(
            moved, 0.05 * (after["online"][name] - weight), atol=1e-7, rtol=0
        )


def test_the_fixed_schedule_drops_the_rate_at_set_passes():
    cohort = build("costly_features")
    rates = [cohort.step()[0]["learning_rate"] for _ in range(4)]
    assert rates == pytest.approx([1e-3, 3e-4, 3e-4, 9e-5])


def test_the_dropped_rate_is_the_one_that_moves_the_weights():
    cohort = build("costly_features", {**TINY, "lr_factor": 1e-20, "lr_min": 0.0})
    cohort.step()
    before = cohort.state(0)["online"]
    cohort.step()
    torch.testing.assert_close(cohort.state(0)["online"], before, atol=1e-12, rtol=0)


def test_members_end_their_pretraining_singly():
    members = [{**TINY, "pretrain_steps": 400, "pretrain_lr": lr} for lr in (1e-3, 1e-30, 1e-3)]
    cohort = SPEC.build(members, tiny_data("costly_features"), 0)
    for params, found in zip(members[:2], cohort.step(), strict=False):
        assert found == pytest.approx(build("costly_features", params).step()[0], rel=1e-3)


def test_the_paper_schedule_follows_averages_and_stops_after_three_misses():
    params = SPEC.resolve({"preset": "paper", "window": 2, "lr_min": 0.05})
    schedule, seen = Schedule(lr=1.0), []
    for validation, training in [(1, 1), (3, 2), (2, 2), (4, 1), (4, 3), (0, 3), (1, 0)]:
        schedule.record(params, validation + 9, training + 9)
        keep = schedule.record(params, validation - 9, training - 9)
        seen.append((keep, round(schedule.lr, 3), schedule.exhausted(params)))
    keeps, rates, stops = zip(*seen, strict=True)
    assert keeps == (True, True, False, True, False, False, False)
    assert rates == (1, 1, 0.3, 0.09, 0.09, 0.05, 0.05)
    assert stops == (False,) * 6 + (True,)


@pytest.mark.parametrize(
    ("updates", "expected"), [(9, (1, 0.5)), (1009, (0.55, 0.25)), (5000, (0.1, 0))]
)
def test_exploration_falls_linearly_in_steps_of_ten(updates, expected):
    assert exploration(SPEC.resolve({"preset": "paper"}), updates) == pytest.approx(expected)


def test_the_svm_has_not_seen_the_training_rows_that_it_answers():
    rng = np.random.default_rng(0)
    noise = dataset(rng.normal(size=(300, 20)), rng.integers(2, size=300))
    assert np.mean(hpc_answers(noise)[0] == noise.train.labels) < 0.65
    wine = SPEC.data.load({"generator": "wine"})
    assert np.mean(hpc_answers(wine)[0] == wine.train.labels) > 0.9


def test_at_equal_costs_the_baseline_ranks_as_scikit_learn_does():
    wine = SPEC.data.load({"generator": "wine"})
    eliminated = RFE(RidgeClassifier(), n_features_to_select=1)
    eliminated.fit(wine.train.features, wine.train.labels)
    assert ranking(wine) == list(eliminated.ranking_.argsort())
    ends = static_accuracy(wine, 1), static_accuracy(wine, 2)
    assert static_accuracy(wine, 1.25) == pytest.approx(0.75 * ends[0] + 0.25 * ends[1])


def test_searching_lambda_for_the_return_gets_a_warning():
    assert SPEC.review({"lambda"}, ["return"])
    assert not SPEC.review({"lambda"}, ["accuracy", "cost"])
