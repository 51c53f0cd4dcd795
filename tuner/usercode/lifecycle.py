"""What a worker may ask of a learner, beyond the contract in `trainables`."""

import contextlib
import signal
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from trainables import Cohort, Failed, Learner, Metrics
from trainables.learner import Solo

INTERRUPT_SIGNAL = signal.SIGUSR2
"""Makes a worker, or an isolated run's process, abandon the call into a learner that it is in."""

_ASKS = "_asks"


class Pruned(Failed):
    """The code has ended its own run as pruned."""


class Question(NamedTuple):
    """An Optuna objective needs a value, and can go on only after `answer`."""

    name: str
    entry: dict[str, Any]
    """The range or the choices, as a sweep file would write them."""

    def as_row(self) -> dict[str, Any]:
        """Return what `step` gives in place of metrics. Its `pass` says that it is no new one."""
        return {_ASKS: list(self), "pass": 0}

    @classmethod
    def in_row(cls, row: Metrics | None) -> "Question | None":
        return cls(*row[_ASKS]) if type(row) is dict and _ASKS in row else None


class Reply(NamedTuple):
    value: Any = None
    problem: str | None = None
    """Why there is no value. The run then fails."""


class HostedCode:
    """A base of the learners and cohorts that wrap the user's code. Reach it through `hosted`."""

    def can_save(self) -> bool:
        """Say whether `state` can return anything, without the cost of calling it."""
        return False

    def wind_down(self) -> Metrics | None:
        """Let code that has done all its passes run to its own end, unless it reports another.

        Return what it logged meanwhile, with `pass` naming the last pass, and with `done`
        false if it had to be stopped.
        """
        return None

    def suspend(self) -> Sequence[Metrics]:
        """Stop resumable code, so that its folder is at rest. Return the passes not yet taken."""
        return []

    def checkpoint_pass(self) -> int | None:
        """Return how many passes the run had reported at its last Tune checkpoint, if it has one.

        Just after a resumable run is built, its next pass is the one after that.
        """
        return None

    def written_files(self) -> list[str]:
        """Return the files outside its folder that the run overwrote. It works after `close`."""
        return []

    def answer(self, reply: Reply) -> None:
        """Take the reply to the `Question` that the last step gave."""

    def user_attrs(self) -> dict[str, Any]:
        """Return an Optuna objective's user attributes. It works after `close`."""
        return {}


def can_save(cohort: Cohort) -> bool:
    inner = _unwrapped(cohort)
    if isinstance(inner, HostedCode):
        return inner.can_save()
    return type(inner).state not in (Learner.state, Cohort.state)


def hosted(cohort: Cohort) -> HostedCode:
    """Return the `HostedCode` in `cohort`. Any other learner gets one whose methods do nothing."""
    inner = _unwrapped(cohort)
    return inner if isinstance(inner, HostedCode) else HostedCode()


def run_to_end(learner: Learner) -> Metrics | None:
    """Wind down a learner whose rows have a `pass` only if they add to an earlier pass."""
    late: dict[str, Any] = {}
    while (row := learner.step()) is not None and "pass" in row:
        late.update(row)
    return (late or None) if row is None else {**late, "done": False}


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back the worker's interruption until the block has ended."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, [INTERRUPT_SIGNAL])
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _unwrapped(cohort: Cohort) -> Cohort | Learner:
    return cohort.learner if isinstance(cohort, Solo) else cohort
