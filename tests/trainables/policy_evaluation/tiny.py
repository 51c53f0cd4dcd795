from tests.trainables.built_ins import Tiny
from tests.trainables.policy_evaluation.problems import NAMES

DATA = {"states": 20, "features": 10, "transitions": 300, "validation_transitions": 100}

IN_ORDER = ("pdbg", "td", "tdc", "etd")

TINY = {
    name: Tiny({"sigma_theta": 1e-2}, {"sigma_theta": 1e9}, DATA, random=name not in IN_ORDER)
    for name in NAMES
}
