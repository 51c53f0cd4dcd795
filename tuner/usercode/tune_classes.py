"""A user's `ray.tune.Trainable` class as a learner."""

import copy
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trainables import Failed, Learner, Metrics, State
from tuner.usercode import streams
from tuner.usercode.passes import flat


def is_trainable(found: type) -> bool:
    tune = sys.modules.get("ray.tune")
    return tune is not None and issubclass(found, tune.Trainable)


def read_folder(folder: Path) -> dict[str, bytes]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def _write_folder(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise Failed(f"the checkpoint holds a file outside its folder: {name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


class TrainableLearner(Learner):
    """One `step` is a pass, and `done` ends the trial, as it does in Tune."""

    def __init__(self, trainable: type, objectives: Sequence[str], *args: Any) -> None:
        from unittest import mock

        super().__init__(*args)
        self._objectives = objectives
        self._scratch = tempfile.TemporaryDirectory(prefix="tuner-")
        self._trainable: Any = trainable.__new__(trainable)  # type: ignore[call-overload]
        # On its own, a Trainable makes a folder in ~/ray_results and probes for an outside address.
        self._trainable._setup_logdir = lambda: vars(self._trainable).update(
            _logdir=self._scratch.name
        )
        try:
            with mock.patch("ray.util.get_node_ip_address", lambda *args: "127.0.0.1"):
                self._trainable.__init__(copy.deepcopy(dict(self.params)))
        except BaseException:
            self._scratch.cleanup()
            raise

    def step(self) -> Metrics:
        result = self._trainable.step()
        if not isinstance(result, Mapping):
            raise Failed(f"step() returned a {type(result).__name__}, not a dict of metrics")
        self._trainable._iteration += 1
        return {**flat(result, self._objectives), "done": bool(result.get("done"))}

    def weights(self) -> State | None:
        from trainables import states

        with tempfile.TemporaryDirectory(prefix="tuner-") as folder:
            try:
                returned = self._trainable.save_checkpoint(folder)
            except NotImplementedError:
                return None
            saved: dict[str, Any] = {"files": read_folder(Path(folder))}
        if isinstance(returned, dict):
            # Tune would pickle it, and nothing in a sweep folder may run code when it is read.
            try:
                saved["dict"] = states.from_bytes(states.to_bytes(returned))
            except (TypeError, ValueError) as error:
                print(f"The checkpoint is not kept: {error}.", file=sys.stderr)
                return None
        return saved

    def state(self) -> State | None:
        saved = self.weights()
        return saved and {
            **saved,
            "iteration": self._trainable.iteration,
            "generators": streams.snapshot(),
        }

    def load(self, state: State) -> None:
        self._trainable._iteration = state["iteration"]
        folder = Path(tempfile.mkdtemp(dir=self._scratch.name))
        _write_folder(folder, state["files"])
        self._trainable.load_checkpoint(state.get("dict", str(folder)))
        streams.restore(state["generators"])

    def close(self) -> None:
        with self._scratch:
            self._trainable.stop()
