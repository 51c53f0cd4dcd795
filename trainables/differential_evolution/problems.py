"""COCO's problems, and which of them train, validate and test."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainables.errors import DataError

_HAS_COCO = find_spec("cocoex") is not None
"""COCO has no wheel for ARM Linux, so an install there takes ioh, which has no noisy suite."""

_FUNCTIONS = {"bbob": range(1, 25), "bbob-noisy": range(101, 131)}
_FEW = {
    "bbob": (1, 2, 3, 5, 15, 16, 17, 21),
    "bbob-noisy": (101, 105, 115, 116, 117, 119, 120, 125),
}
# Each three noisy functions from 101 on have the optimum of one noiseless function.
_NOISELESS = (1, 8, 1, 8, 7, 10, 14, 17, 19, 21)
_MIXED_DIMENSION = 20

INSTANCES = {
    "test": range(1, 1001),
    "validation": range(1001, 2001),
    "train": range(2001, 100_001),
}
"""An instance is a shift and rotation of a function. No two splits share one."""


class Problem(NamedTuple):
    function: int
    dimension: int
    instance: int


@dataclass(frozen=True)
class Benchmark:
    """Only numbers, since COCO's own objects cannot be pickled."""

    functions: dict[str, list[int]]
    """Of "train", "validation" and "test"."""
    mix_dim: bool
    upperbound: float

    @property
    def is_noisy(self) -> bool:
        return self.functions["train"][0] in _FUNCTIONS["bbob-noisy"]

    def dimensions(self, dimension: int) -> list[int]:
        return sorted({dimension, _MIXED_DIMENSION}) if self.mix_dim else [dimension]


def prepare(options: Mapping[str, Any]) -> Benchmark:
    if options["suite"] == "bbob-noisy" and not _HAS_COCO:
        raise DataError(
            "suite: bbob-noisy needs COCO. Run `pip install coco-experiment`, "
            "which on ARM Linux needs a C compiler."
        )
    every, few = _FUNCTIONS[options["suite"]], _FEW[options["suite"]]
    difficult = options["difficulty"] == "difficult"
    train = [function for function in every if (function in few) == difficult]
    test = [function for function in every if options["test_all"] or function not in train]
    functions = {"train": train, "validation": train, "test": test}
    return Benchmark(functions, options["mix_dim"], options["upperbound"])


class Costs:
    """y = f − f_opt for several problems, at points in [0, 1]^D.

    COCO has one noise stream in a process, which starts again whenever a noisy problem is built.
    So noise repeats from run to run provided that one `Costs` is done with before the next is made,
    and serves a single member of a cohort.
    """

    def __init__(self, problems: Sequence[Problem], upperbound: float) -> None:
        self._upperbound = upperbound
        # A noisy problem points into its suite's memory.
        self._suites: list[Any] = []
        built = {problem: self._build(*problem) for problem in dict.fromkeys(problems)}
        self._functions, optima = zip(*(built[problem] for problem in problems), strict=True)
        self._optima = np.array(optima)[:, None]

    def _build(self, function: int, dimension: int, instance: int) -> tuple[Any, float]:
        """The function, which takes many points at once, and its optimum."""
        noisy = function in _FUNCTIONS["bbob-noisy"]
        if not (noisy or _HAS_COCO):
            import ioh

            same = ioh.get_problem(function, instance, dimension)
            return same, same.optimum.y

        import cocoex

        base = _NOISELESS[(function - 101) // 3] if noisy else function
        bare = cocoex.BareProblem("bbob", base, dimension, instance)
        if not noisy:
            return bare, bare.best_value()
        chosen = f"dimensions: {dimension} function_indices: {function - 100}"
        self._suites.append(cocoex.Suite("bbob-noisy", f"instances: {instance}", chosen))
        return _row_by_row(self._suites[-1][0]), bare.best_value()

    def __call__(self, points: NDArray[np.float64], live: NDArray[np.bool_]) -> NDArray[np.float64]:
        """The costs of `points[problem, individual]`; infinite for a problem that is not live."""
        points = (2 * points - 1) * self._upperbound
        costs = np.full(points.shape[:2], np.inf)
        for index in np.flatnonzero(live).tolist():
            costs[index] = self._functions[index](points[index])
        return np.asarray(costs - self._optima)


def _row_by_row(function: Any) -> Any:
    return lambda points: [function(point) for point in points]
