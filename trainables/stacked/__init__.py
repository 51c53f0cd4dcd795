"""Trains many small PyTorch models as one, each with its own hyperparameters."""

from trainables.stacked.adam import Adam
from trainables.stacked.cohort import StackedCohort
from trainables.stacked.generators import Generators
from trainables.stacked.parts import Group, Hyperparameters, Part, PerMember, Tensors
from trainables.stacked.stack import Stack

__all__ = [
    "Adam",
    "Generators",
    "Group",
    "Hyperparameters",
    "Part",
    "PerMember",
    "Stack",
    "StackedCohort",
    "Tensors",
]
