"""Runs any learner of the user's inside its workspace, with global generators of its own."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from trainables import Cohort, Learner, Metrics, Params, Spec, State
from tuner.usercode import lifecycle
from tuner.usercode.streams import Streams
from tuner.usercode.workspace import Workspace

Maker = Callable[..., Learner | Cohort]


def hosted(make: Maker, workspace: Workspace) -> type[Cohort]:
    """`make` as a cohort class. Unless it is one itself, its cohorts have one member."""
    return type("Hosted", (_Hosted,), {"make": staticmethod(make), "workspace": workspace})


class _Hosted(Cohort, lifecycle.HostedCode):
    make: Maker
    workspace: Workspace

    def __init__(self, members: Sequence[Params], data: Any, seed: int, device: str) -> None:
        super().__init__(members, data, seed, device)
        with ExitStack() as held:
            held.enter_context(self.workspace)
            self._streams = Streams(seed)
            held.callback(self._streams.release)
            self._streams.take_turn()
            self._inner = Spec("", learner=self.make).build(members, data, seed, device)
            held.callback(lambda: self._turn().close())
            self._held = held.pop_all()

    def _turn(self) -> Cohort:
        self._streams.take_turn()
        return self._inner

    def step(self) -> Sequence[Metrics | None]:
        return self._turn().step()

    def keep(self, positions: Sequence[int]) -> None:
        self._turn().keep(positions)

    def start(self) -> Sequence[Metrics | None] | None:
        return self._turn().start()

    def state(self, position: int) -> State | None:
        return self._turn().state(position)

    def load(self, states: Sequence[State]) -> None:
        self._turn().load(states)

    def weights(self, position: int) -> State | None:
        return self._turn().weights(position)

    def test(self, position: int) -> Metrics | None:
        return self._turn().test(position)

    def can_save(self) -> bool:
        return lifecycle.can_save(self._inner)

    def wind_down(self) -> Metrics | None:
        return lifecycle.wind_down(self._turn())

    def suspend(self) -> Sequence[Metrics]:
        return lifecycle.suspend(self._turn())

    def close(self) -> None:
        self._held.close()
