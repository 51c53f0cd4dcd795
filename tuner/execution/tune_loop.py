"""Connects the dispatcher to `tune.Tuner`, which places the cohorts and replaces dead workers."""

import contextlib
import re
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from tuner.config.settings import Resources
from tuner.execution.dispatcher import Dispatcher
from tuner.execution.guards import environment
from tuner.execution.jobs import Job, Plan
from tuner.execution.materials import Materials
from tuner.execution.rungs import shared_board
from tuner.execution.worker import Order, Worker

# The sweep's own log replaces Tune's loggers and snapshots, and signals are handled by the caller.
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "0",
}


class _Stopped(Exception):
    """Leaves `Tuner.fit`, which then releases its workers."""


@dataclass
class _Flight:
    order: Order
    since: float | None = None


class _Stateless:
    """Tune pickles searchers and callbacks for `Tuner.restore`, which our log replaces."""

    def __getstate__(self) -> dict[str, Any]:
        return {}


class _Cohorts(_Stateless, Searcher):
    """Each suggestion is a cohort."""

    def __init__(self, dispatcher: Dispatcher, first: list[Job]) -> None:
        super().__init__()
        self.dispatcher = dispatcher
        self.first = first
        self.finished = False
        self.flights: dict[str, _Flight] = {}

    def suggest(self, trial_id: str) -> Any:
        jobs, self.first = self.first or self.dispatcher.next_cohort(), []
        if not jobs:
            self.finished = not self.dispatcher.in_flight
            return Searcher.FINISHED if self.finished else None
        self.flights[trial_id] = _Flight(Order(jobs))
        return {"order": self.flights[trial_id].order}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """`_Listener` hears this too, together with the error."""

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save."""


class _Listener(_Stateless, tune.Callback):
    def __init__(self, cohorts: _Cohorts, must_stop: Callable[[], bool]) -> None:
        self.cohorts = cohorts
        self.must_stop = must_stop
        self.error: Exception | None = None

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        # Leaving at the finish too spares Tune a snapshot and a search for logs it never wrote.
        if self.error or self.cohorts.finished or self.must_stop():
            raise _Stopped

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        flight = self.cohorts.flights[trial.trial_id]
        flight.since = flight.since or time.monotonic()
        self._guarded(self.cohorts.dispatcher.receive, result.pop("batch").messages)

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self._land(trial, "")

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        if not self.must_stop():  # a signal to the whole process group ends the workers too
            self._land(trial, _cause(trial.get_pickled_error()))

    def _land(self, trial: Any, error: str) -> None:
        if flight := self.cohorts.flights.pop(trial.trial_id, None):
            jobs, flight.order.jobs = flight.order.jobs, ()
            seconds = time.monotonic() - flight.since if flight.since else 0.0
            self._guarded(self.cohorts.dispatcher.returned, jobs, error, seconds)

    def _guarded(self, call: Callable[..., None], *arguments: Any) -> None:
        """Tune would blame the trial for an error here, and go on."""
        try:
            if not self.error:
                call(*arguments)
        except Exception as error:
            self.error = error


def _cause(error: BaseException | None) -> str:
    text = str(error)
    if "low on memory" in text or isinstance(error, ray.exceptions.OutOfMemoryError):
        return "the machine ran out of memory"
    if error is None or isinstance(error, ray.exceptions.RayActorError):
        return "it was killed or it crashed; running out of memory is the usual cause"
    return text.strip().rpartition("\n")[2]


def run_on_tune(
    dispatcher: Dispatcher,
    plan: Plan,
    materials: Materials,
    resources: Resources,
    must_stop: Callable[[], bool],
) -> bool:
    """Run until the dispatcher has nothing more, which gives True, or until `must_stop`."""
    first = dispatcher.next_cohort()
    if not first:
        return True
    cohorts = _Cohorts(dispatcher, first)
    listener = _Listener(cohorts, must_stop)
    request = tune.PlacementGroupFactory([{"CPU": resources.cpu, "GPU": resources.gpu}])
    # The dashboard lists workers under their class's name.
    named = type(
        re.sub(r"\W", "_", "_".join(spec.name for spec in materials.specs))[:60],
        (Worker,),
        {"sweep_name": plan.name, "default_resource_request": classmethod(lambda *_: request)},
    )
    with contextlib.ExitStack() as stack:
        board = stack.enter_context(shared_board(plan.rule, dispatcher.stored.trials))
        trainable = tune.with_parameters(
            named, plan=plan, data=materials.release_data(), board=board, cpus=resources.cpu
        )
        trainable.__qualname__ = named.__name__  # `with_parameters` made a class of its own
        stack.enter_context(environment(_TUNE_ENVIRONMENT))
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=cohorts,
                num_samples=-1,
                max_concurrent_trials=dispatcher.sizer.workers,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=stack.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")),
                callbacks=[listener],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )
        with contextlib.suppress(_Stopped):
            tuner.fit()
    if listener.error:
        raise listener.error
    return cohorts.finished
