"""From the resolved `data` options to a dataset."""

from trainables.learner import Params
from trainables.policy_evaluation.data import random_mdp
from trainables.policy_evaluation.data.dataset import Dataset


def prepare(options: Params) -> Dataset:
    return Dataset.of(random_mdp.generate(options, lambda done: None), options["generator"])
