"""Runs any learner of the user's inside its workspace and its run's scope."""

import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from trainables import Cohort, Learner, Metrics, Params, Spec, State
from tuner.usercode import lifecycle
from tuner.usercode.memory import MemoryReleaser
from tuner.usercode.run_context import building_for, run_being_built, with_trial_dir
from tuner.usercode.run_scope import RunScope
from tuner.usercode.workspace import Workspace

Maker = Callable[..., Learner | Cohort]
T = TypeVar("T")

_memory = MemoryReleaser()


@dataclass(frozen=True)
class Hosting:
    """How the runs of one trainable are built, and where they work."""

    make: Maker
    workspace: Workspace
    inputs: Callable[[], Sequence[Path]] | None = None
    """Lists what is linked into the run's folder. Without it, code works beside the sweep file."""
    copy_on_write: bool = False
    """Writing to a linked file makes a file of the run's own."""


class HostedCohort(Cohort, lifecycle.HostedCode):
    """Unless `make` is a cohort class itself, this has one member."""

    def __init__(
        self, hosting: Hosting, members: Sequence[Params], data: Any, seed: int, device: str
    ) -> None:
        super().__init__(members, data, seed, device)
        self._error: BaseException | None = None
        with ExitStack() as held:
            held.callback(_memory.release)
            run = run_being_built(held)
            held.enter_context(hosting.workspace)
            self._scope = RunScope(run, hosting.workspace.folder, seed, hosting.make)
            held.callback(self._scope.close)
            held.callback(self._forget_frames)
            if hosting.inputs:
                self._scope.work_in_run_folder(hosting.inputs(), hosting.copy_on_write)
            members = [with_trial_dir(dict(params), run.folder) for params in members]
            with building_for(run):
                build = Spec("", learner=hosting.make).build
                self._inner = self._call(build, members, data, seed, device)
            held.callback(self._close_inner)
            self._held = held.pop_all()

    def step(self) -> Sequence[Metrics | None]:
        return self._call(self._inner.step)

    def keep(self, positions: Sequence[int]) -> None:
        self._call(self._inner.keep, positions)

    def start(self) -> Sequence[Metrics | None] | None:
        return self._call(self._inner.start)

    def state(self, position: int) -> State | None:
        return self._call(self._inner.state, position)

    def load(self, states: Sequence[State]) -> None:
        self._call(self._inner.load, states)

    def weights(self, position: int) -> State | None:
        return self._call(self._inner.weights, position)

    def test(self, position: int) -> Metrics | None:
        return self._call(self._inner.test, position)

    def can_save(self) -> bool:
        return lifecycle.can_save(self._inner)

    def wind_down(self) -> Metrics | None:
        return self._call(lifecycle.hosted(self._inner).wind_down)

    def suspend(self) -> Sequence[Metrics]:
        return self._call(lifecycle.hosted(self._inner).suspend)

    def checkpoint_pass(self) -> int | None:
        return lifecycle.hosted(self._inner).checkpoint_pass()

    def written_files(self) -> list[str]:
        return self._scope.written_files()

    def answer(self, reply: lifecycle.Reply) -> None:
        lifecycle.hosted(self._inner).answer(reply)

    def user_attrs(self) -> dict[str, Any]:
        return self._scope.user_attrs

    def close(self) -> None:
        self._held.close()

    def _call(self, method: Callable[..., T], *arguments: Any) -> T:
        try:
            with self._scope:
                return method(*arguments)
        except BaseException as error:
            self._error = error
            raise

    def _close_inner(self) -> None:
        try:
            self._call(self._inner.close)
        finally:
            del self._inner

    def _forget_frames(self) -> None:
        """Drop the variables of a failed call, since the worker keeps its exception for a while."""
        error, self._error, seen = self._error, None, set()
        while error is not None and id(error) not in seen:
            seen.add(id(error))
            traceback.clear_frames(error.__traceback__)
            error = error.__cause__ or error.__context__
