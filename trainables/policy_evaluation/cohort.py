"""What the nine algorithms share: counting passes, metrics, and saving a member's state."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from trainables.errors import Failed
from trainables.forks import saved_params
from trainables.learner import Cohort, Metrics, Params, State
from trainables.policy_evaluation.data.dataset import Dataset, Floats
from trainables.policy_evaluation.kernels import Array, Kernels

_MAX_COPIED = 2**20
"""How many numbers are copied at a time when a cohort shrinks."""


class Evaluator(Cohort):
    """An algorithm gives `advance`, and names whatever else it keeps in `arrays` and `counters`."""

    data: Dataset

    setting_names: ClassVar[tuple[str, ...]]
    """The parameters in a row of `settings`; 0 for one that the algorithm lacks."""
    weight_names: ClassVar[tuple[str, ...]] = ("theta", "omega")
    arrays: ClassVar[tuple[str, ...]] = ("vectors",)
    """The attributes that hold an entry for each member."""
    counters: ClassVar[tuple[str, ...]] = ("reports",)
    """The attributes that say how far the whole cohort is."""

    def __init__(self, members: Sequence[Params], data: Dataset, seed: int, device: str) -> None:
        super().__init__(members, data, seed, device)
        self.shared = self.members[0]
        self.n, self.d = len(data.train), data.train.features.shape[1]
        self.kernels = _kernels(data, device)
        rows = [[params.get(name, 0) for name in self.setting_names] for params in members]
        self.settings = self.kernels.put(np.array(rows, float))
        self.vectors = self.kernels.zeros(len(members), 4, self.kernels.width)
        if self.shared["stored_start"]:
            self.vectors[:, :2, : self.d] = self.kernels.put(_stored_start(data))
        self.reports = 0
        self.prepare()

    def prepare(self) -> None:
        """Set up the algorithm's own attributes."""

    @abstractmethod
    def advance(self, spent: int, count: int) -> None:
        """Spend `count` more gradient evaluations, after the `spent` so far."""

    def point(self) -> Array:
        """θ and ω: members × 2 × d."""
        return self.vectors[:, :2, : self.d]

    def start(self) -> list[dict[str, Any]]:
        return self._measure()

    def step(self) -> Sequence[Metrics]:
        per_pass = self.shared["reports_per_pass"]
        spent, due = (self.n * report // per_pass for report in (self.reports, self.reports + 1))
        with np.errstate(all="ignore"):
            self.advance(spent, due - spent)
        self.reports += 1
        whole, part = divmod(self.reports, per_pass)
        results = self._measure()
        for params, metrics in zip(self.members, results, strict=True):
            metrics["pass"] = self.reports / per_pass if part else whole
            if metrics["mspbe"] < params["epsilon"]:
                metrics["done"] = True
        return results

    def keep(self, positions: Sequence[int]) -> None:
        self.members = [self.members[position] for position in positions]
        for name in ("settings", *self.arrays):
            # In place and piece by piece, since SAGA's table may fill much of a card.
            array = getattr(self, name)
            rows = array.reshape(len(array), math.prod(array.shape[1:]))
            length = max(1, _MAX_COPIED // len(array))
            for first in range(0, rows.shape[1], length):
                piece = rows[:, first : first + length]
                piece[: len(positions)] = piece[list(positions)]
            setattr(self, name, array[: len(positions)])

    def state(self, position: int) -> State:
        own = {name: self._copy(getattr(self, name)[position]) for name in self.arrays}
        counters = {name: getattr(self, name) for name in self.counters}
        return {**own, **counters, "params": dict(self.members[position])}

    def load(self, states: Sequence[State]) -> None:
        for name in self.counters:
            setattr(self, name, states[0][name])
        saved_per_pass = saved_params(states[0], self.shared)["reports_per_pass"]
        self.reports = self.reports * self.shared["reports_per_pass"] // saved_per_pass
        self.load_arrays(states)

    def load_arrays(self, states: Sequence[State]) -> None:
        for name in self.arrays:
            # Each device pads the vectors to a width of its own, so the padding is left out.
            used = slice(self.d if name == "vectors" else None)
            for position, state in enumerate(states):
                getattr(self, name)[position][..., used] = self.kernels.put(state[name])[..., used]

    def weights(self, position: int) -> State:
        return dict(zip(self.weight_names, self._copy(self.point()[position]), strict=False))

    def _copy(self, array: Array) -> Floats:
        return self.kernels.fetch(array).copy()

    def _measure(self) -> list[dict[str, Any]]:
        with np.errstate(all="ignore"):
            point = self.kernels.fetch(self.point())
            finite = np.all(np.isfinite(point), axis=2)
            thetas = np.where(np.all(finite, axis=1, keepdims=True), point[:, 0], np.nan)
            columns = {"mspbe": self.data.moments.mspbe(thetas)}
            if "rho" in self.shared:
                rho = np.array([params["rho"] for params in self.members])
                penalty = 0.5 * rho * np.einsum("ij,ij->i", thetas, thetas)
                columns["regularized_mspbe"] = columns["mspbe"] + penalty
            if self.data.validation is not None:
                columns["val_mspbe"] = self.data.validation.mspbe(thetas)
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        results = [dict(zip(columns, values, strict=True)) for values in rows]
        for position, which in np.argwhere(~finite)[::-1]:
            results[position]["diverged"] = f"{Evaluator.weight_names[which]} is no longer finite"
        return results


def _kernels(data: Dataset, device: str) -> Kernels:
    if device.startswith("cuda"):
        from trainables.policy_evaluation.gpu import GpuKernels

        return GpuKernels(data.train.features, data.gamma, device)
    from trainables.policy_evaluation.cpu import CpuKernels

    return CpuKernels(data.train.features, data.gamma)


def _stored_start(data: Dataset) -> Floats:
    if data.theta0 is None and data.omega0 is None:
        raise Failed("stored_start is true, but the data has no init_theta or init_omega.")
    zero = np.zeros_like(data.moments.b)
    return np.stack([zero if start is None else start for start in (data.theta0, data.omega0)])
