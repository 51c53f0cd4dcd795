"""What PPO needs of a cohort's environments. Arrays are indexed [member, environment]."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Outcome(NamedTuple):
    """What one step did to each environment."""

    rewards: NDArray[Any]
    ended: NDArray[np.bool_]
    cut_short: tuple[NDArray[np.bool_], NDArray[Any]] | None = None
    """Which episodes a time limit ended, and the observations before any restart. None if none."""


class Environments(Protocol):
    @property
    def live(self) -> NDArray[np.bool_]:
        """Which environments are running. One that has ended may stay idle until all have."""

    def observe(self) -> NDArray[Any]: ...

    def step(self, actions: NDArray[Any]) -> Outcome: ...


class ByMember:
    """Gives a member axis to a flat batch that holds one member's environments after another's."""

    def __init__(self, batch: Environments, members: int) -> None:
        self._batch, self._members = batch, members

    @property
    def live(self) -> NDArray[np.bool_]:
        return self.split(self._batch.live)

    def observe(self) -> NDArray[Any]:
        return self.split(self._batch.observe())

    def step(self, actions: NDArray[Any]) -> Outcome:
        rewards, ended, _ = self._batch.step(actions.reshape(-1, *actions.shape[2:]))
        return Outcome(self.split(rewards), self.split(ended))

    def split(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(self._members, -1, *array.shape[1:])
