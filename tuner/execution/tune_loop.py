"""Connects the dispatcher to `tune.Tuner`, which places the cohorts and replaces dead workers."""

import contextlib
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.execution import class_cache
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from tuner.config.settings import Resources
from tuner.engines.ray.launching import replaced
from tuner.errors import TunerError
from tuner.execution.dispatcher import Dispatcher
from tuner.execution.guards import environment
from tuner.execution.jobs import Plan
from tuner.execution.materials import Materials
from tuner.execution.placement import MOST_WORKERS
from tuner.execution.rungs import shared_board
from tuner.execution.shipment import Shipment
from tuner.execution.traffic import Traffic
from tuner.execution.worker import Kit, Worker
from tuner.version import __version__

# The sweep's own log replaces Tune's loggers and snapshots, and signals are handled by the caller.
_TUNE_ENVIRONMENT = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_FORCE_TRIAL_CLEANUP_S": "0",
}
_COULD_NOT_START = ("error raised in its creation task", "RuntimeEnvSetupError")


class _Stopped(Exception):
    """Leaves `Tuner.fit`, which then releases its workers."""


# One `tune.Callback` could replace the last two hooks, but Tune imports wandb if it is given any.
class _Hook:
    def __init__(self, traffic: Traffic) -> None:
        super().__init__()
        self.traffic = traffic

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its hooks for `Tuner.restore`, which our log replaces."""
        return {}


class _Cohorts(_Hook, Searcher):
    def suggest(self, trial_id: str) -> Any:
        order = self.traffic.take_off(trial_id)
        return {"order": order} if order else Searcher.FINISHED if self.traffic.finished else None

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The other hooks hear this too."""

    def save(self, checkpoint_path: str) -> None:
        """Nothing to save."""


class _Results(_Hook, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return self.traffic.hear(trial_id, result["batch"])

    def stop_all(self) -> bool:
        # Leaving at the finish too spares Tune a snapshot and a search for logs it never wrote.
        if self.traffic.error or self.traffic.finished or self.traffic.must_stop():
            raise _Stopped
        return False


class _Turns(_Hook, FIFOScheduler):
    def __init__(self, traffic: Traffic) -> None:
        super().__init__(traffic)
        self._pending: list[Any] = []

    def on_trial_add(self, tune_controller: Any, trial: Any) -> None:
        self._pending.append(trial)

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        """The newest gets a free worker.

        Giving it to the oldest would cancel the worker that is starting for that one, and
        with short cohorts no new worker would ever finish its start.
        """
        self._pending = [trial for trial in self._pending if trial.status == trial.PENDING]
        return self._pending[-1] if self._pending else None

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        if self.traffic.must_stop():  # a signal to the whole process group ends the workers too
            return
        # `trial.get_error` looks in the run's storage, where nothing has been copied.
        text = Path(trial.error_file).read_text(errors="replace").strip()
        last_line = text.rpartition("\n")[2].removeprefix("tuner.errors.TunerError: ")
        if any(sign in text for sign in _COULD_NOT_START):
            self.traffic.error = self.traffic.error or TunerError(
                f"A worker could not start. {last_line}\nEvery machine needs tuner {__version__}, "
                "with the same Ray and Python. Mend that, then run `tuner resume`."
            )
        elif "low on memory" in text or "OutOfMemoryError" in text:
            self.traffic.land(trial.trial_id, "the machine ran out of memory")
        elif ".train()" in text:  # it raised
            self.traffic.land(trial.trial_id, last_line)
        else:
            cause = "it was killed or it crashed; running out of memory is the usual cause"
            self.traffic.land(trial.trial_id, cause)


def run_on_tune(
    dispatcher: Dispatcher,
    plan: Plan,
    materials: Materials,
    shipment: Shipment | None,
    resources: Resources,
    must_stop: Callable[[], bool],
    share: Callable[[], int],
) -> bool:
    """Run until the dispatcher has nothing more, which gives True, or until `must_stop`.

    `share` says how many workers the sweep may have now, as nodes and other sweeps come and go.
    """
    traffic = Traffic(dispatcher, must_stop, share)
    if traffic.finished:
        return True
    request = tune.PlacementGroupFactory([{"CPU": resources.cpu, "GPU": resources.gpu}])
    # The dashboard lists workers under their class's name.
    named = type(
        re.sub(r"\W", "_", "_".join(spec.name for spec in materials.specs))[:60],
        (Worker,),
        {"sweep_name": plan.name, "default_resource_request": classmethod(lambda *_: request)},
    )
    with contextlib.ExitStack() as stack:
        stack.enter_context(traffic.sampling)
        board = stack.enter_context(shared_board(plan.rule, dispatcher.stored.trials))
        kit = Kit(plan, ray.put(materials.release_data()), shipment, board, resources.cpu)
        trainable = tune.with_parameters(named, version=__version__, kit=kit)
        trainable.__qualname__ = named.__name__  # `with_parameters` made a class of its own
        stack.enter_context(environment(_TUNE_ENVIRONMENT))
        # Workers with variables of their own could not be those that Ray has started ahead.
        stack.enter_context(replaced(class_cache, "DEFAULT_ENV_VARS", {}))
        tuner = tune.Tuner(
            trainable,
            tune_config=tune.TuneConfig(
                search_alg=_Cohorts(traffic),
                scheduler=_Turns(traffic),
                num_samples=-1,
                max_concurrent_trials=MOST_WORKERS,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(
                storage_path=stack.enter_context(tempfile.TemporaryDirectory(prefix="tuner-")),
                stop=_Results(traffic),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
                verbose=0,
            ),
        )
        with contextlib.suppress(_Stopped):
            tuner.fit()
    if traffic.error:
        raise traffic.error
    return traffic.finished
