"""The learner contract. Nothing here knows of Ray, Optuna or the sweep."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

Params = Mapping[str, Any]

Metrics = Mapping[str, Any]
"""Numbers by name. An array of several numbers is kept as a histogram. Three names are special:

- `done`: true ends the trial as complete, by the learner's own rule;
- `diverged`: a sentence that ends it as diverged;
- `pass`: the passes done so far, for a learner whose step is a fraction of a pass.
"""

State = Mapping[str, Any]
"""Dicts, lists and tuples of arrays, tensors, bytes, strings, numbers and None."""


class Learner(ABC):
    """One trial. Only `step` is required.

    Its numbers must depend on `params`, `data` and `seed` alone. Several learners may take turns
    in one process, so draw from generators of your own, and treat `data` as read-only.
    """

    def __init__(self, params: Params, data: Any, seed: int, device: str) -> None:
        self.params = params
        self.data = data
        self.seed = seed
        self.device = device

    @abstractmethod
    def step(self) -> Metrics | None:
        """Do one pass and return its metrics, or None if there was nothing left to do."""

    def start(self) -> Metrics | None:
        """The metrics before training, recorded as pass 0. Not called after `load`."""
        return None

    def state(self) -> State | None:
        """All that `load` needs to go on with the same curve; None if it cannot be saved."""
        return None

    def load(self, state: State) -> None:
        """Go on from `state`, in a learner that was just built with the same arguments."""
        raise NotImplementedError(f"{type(self).__name__} has state() but no load()")

    def weights(self) -> State | None:
        """What `tuner export --weights` writes."""
        return self.state()

    def test(self) -> Metrics | None:
        """Metrics on test data. Called for the winner alone, and only if `Spec.tested`."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release processes and files. Called once, however the trial ends."""


class Cohort(ABC):
    """Trials that advance together: `Learner`'s methods, with one entry for each member.

    The members agree on every parameter declared `shared`. A member's numbers must not depend on
    the others.
    """

    def __init__(self, members: Sequence[Params], data: Any, seed: int, device: str) -> None:
        self.members = list(members)
        self.data = data
        self.seed = seed
        self.device = device

    @abstractmethod
    def step(self) -> Sequence[Metrics | None]:
        """Do one pass for every member."""

    @abstractmethod
    def keep(self, positions: Sequence[int]) -> None:
        """Go on with these members only (never none), which are then numbered from 0."""

    def start(self) -> Sequence[Metrics | None] | None:
        return None

    def state(self, position: int) -> State | None:
        return None

    def load(self, states: Sequence[State]) -> None:
        """Go on from one state for each member, all saved after the same step."""
        raise NotImplementedError(f"{type(self).__name__} has state() but no load()")

    def weights(self, position: int) -> State | None:
        return self.state(position)

    def test(self, position: int) -> Metrics | None:
        return None

    def close(self) -> None:  # noqa: B027
        """Release processes and files."""


class Solo(Cohort):
    """A `Learner` as a cohort of one, so that whoever runs learners needs one code path."""

    def __init__(self, learner: Learner) -> None:
        self.learner = learner

    def step(self) -> list[Metrics | None]:
        return [self.learner.step()]

    def keep(self, positions: Sequence[int]) -> None:
        """The only member stays."""

    def start(self) -> list[Metrics | None]:
        return [self.learner.start()]

    def state(self, position: int) -> State | None:
        return self.learner.state()

    def load(self, states: Sequence[State]) -> None:
        self.learner.load(states[0])

    def weights(self, position: int) -> State | None:
        return self.learner.weights()

    def test(self, position: int) -> Metrics | None:
        return self.learner.test()

    def close(self) -> None:
        self.learner.close()
