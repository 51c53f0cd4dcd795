"""A user's `ray.tune.Trainable` class as a learner."""

import copy
import sys
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any

from trainables import Failed, Learner, Metrics, State
from tuner.usercode import global_rng, lifecycle
from tuner.usercode.checkpoints import CheckpointFolder
from tuner.usercode.passes import flat
from tuner.usercode.run_context import current_run
from tuner.usercode.unreadable import UnreadableValues

_DICT_FILE = "returned_dict.npz"
"""Holds the dict that `save_checkpoint` returned, in the format of `trainables.states`."""


def is_trainable(found: type) -> bool:
    tune = sys.modules.get("ray.tune")
    return tune is not None and issubclass(found, tune.Trainable)


class TrainableLearner(Learner, lifecycle.HostedCode):
    """One `step` is a pass, and `done` ends the trial, as it does in Tune."""

    def __init__(self, trainable: type, objectives: Sequence[str], *args: Any) -> None:
        from unittest import mock

        super().__init__(*args)
        run = current_run()
        assert run is not None
        self._objectives = objectives
        self._unreadable = UnreadableValues(objectives)
        self._checkpoint = CheckpointFolder(run.folder)
        self._saved_at: int | None = None
        self._has_checkpoint = False
        self._between_steps = False
        self._trainable: Any = trainable.__new__(trainable)  # type: ignore[call-overload]
        # On its own, a Trainable makes a folder in ~/ray_results and probes for an outside address.
        self._trainable._setup_logdir = lambda: vars(self._trainable).update(
            _logdir=str(run.folder)
        )
        config = copy.deepcopy(dict(self.params))
        config[sys.modules["ray.tune.result"].TRIAL_INFO] = SimpleNamespace(
            trial_id=run.id, trial_name=run.id, experiment_name="tuner", trial_resources=None
        )
        with mock.patch("ray.util.get_node_ip_address", lambda *args: "127.0.0.1"):
            self._trainable.__init__(config)
        del self._trainable._setup_logdir

    def step(self) -> Metrics:
        self._between_steps = False
        result = self._trainable.step()
        if not isinstance(result, Mapping):
            raise Failed(f"step() returned a {type(result).__name__}, not a dict of metrics")
        self._trainable._iteration += 1
        self._between_steps = True
        row = self._unreadable.without(flat(result, self._objectives))
        if result.get("done"):
            self._unreadable.check()
        self._unreadable.warn()
        return {**row, "done": bool(result.get("done"))}

    def can_save(self) -> bool:
        default = sys.modules["ray.tune"].Trainable.save_checkpoint
        return type(self._trainable).save_checkpoint is not default

    def weights(self) -> State | None:
        from trainables import states

        files = self._checkpoint.read() if self._save() else None
        if files is None:
            return None
        returned = files.pop(_DICT_FILE, None)
        return {"files": files, **({"dict": states.from_bytes(returned)} if returned else {})}

    def state(self) -> State | None:
        """Return the checkpoint if it is small. If not, `load` finds it in the run's folder."""
        if not self._save():
            return None
        position = {"iteration": self._trainable.iteration, "generators": global_rng.snapshot()}
        return {**(self.weights() or {}), **position}

    def load(self, state: State) -> None:
        from trainables import states

        iteration, folder = state["iteration"], self._checkpoint.path
        if "files" in state:
            returned = {_DICT_FILE: states.to_bytes(state["dict"])} if "dict" in state else {}
            self._checkpoint.write({**state["files"], **returned}, iteration)
        elif self._checkpoint.saved_pass() != iteration:
            raise Failed(f"the checkpoint of pass {iteration} is no longer in the run's folder")
        self._trainable._iteration = self._saved_at = iteration
        self._has_checkpoint = True
        if (folder / _DICT_FILE).exists():
            with (folder / _DICT_FILE).open("rb") as file:
                self._trainable.load_checkpoint(states.load(file))
        else:
            self._trainable.load_checkpoint(str(folder))
        global_rng.restore(state["generators"])

    def close(self) -> None:
        try:
            if self._between_steps:
                self._save()
        except Exception as error:
            print(f"The last checkpoint is not kept: {error!r}.", file=sys.stderr)
        finally:
            self._trainable.stop()

    def _save(self) -> bool:
        """Bring the checkpoint in the run's folder up to date. Return False if there is none."""
        if self._saved_at != self._trainable.iteration and self.can_save():
            self._saved_at, self._has_checkpoint = self._trainable.iteration, False
            try:
                self._has_checkpoint = self._write_checkpoint()
            finally:
                self._checkpoint.discard_staged()
        return self._has_checkpoint

    def _write_checkpoint(self) -> bool:
        from trainables import states

        folder = self._checkpoint.stage()
        try:
            returned = self._trainable.save_checkpoint(str(folder))
        except NotImplementedError:
            return False
        if isinstance(returned, dict):
            # Tune would pickle it, and nothing in a sweep folder may run code when it is read.
            try:
                states.save(returned, folder / _DICT_FILE)
            except (TypeError, ValueError) as error:
                print(f"The checkpoint is not kept: {error}.", file=sys.stderr)
                return False
        self._checkpoint.commit(self._trainable.iteration)
        return True
