"""Makes any learner a `ray.tune.Trainable` that gives one result a pass."""

import functools
import json
import math
import pkgutil
from pathlib import Path
from typing import Any, ClassVar

import ray
from ray import tune

from trainables import states
from trainables.divergence import why_diverged
from trainables.errors import Diverged
from trainables.specs import DataSpec, Spec

_CHECKPOINT = "state.npz"


def as_trainable(spec: Spec) -> type:
    """The config is the parameters, flat, plus optional `data`, `seed` and `passes`."""
    return type(spec.name, (_LearnerTrainable,), {"spec": spec})


@functools.lru_cache(maxsize=1)
def _prepared(prepare: str, options: str) -> Any:
    """A reused actor prepares its data once."""
    return pkgutil.resolve_name(prepare)(json.loads(options))


def _data(declared: DataSpec | None, given: Any) -> Any:
    if declared is None:
        return given
    return _prepared(declared.prepare, json.dumps(declared.resolve(given)))


class _LearnerTrainable(tune.Trainable):
    spec: ClassVar[Spec]

    def setup(self, config: dict[str, Any]) -> None:
        params = dict(config)
        data = _data(self.spec.data, params.pop("data", None))
        seed = params.pop("seed", 0)
        self.passes = params.pop("passes", None) or self.spec.default_passes(params) or math.inf
        on_gpu = ray.is_initialized() and ray.get_gpu_ids()
        self.cohort = self.spec.build([params], data, seed, "cuda" if on_gpu else "cpu")
        self.steps = 0
        self.first: float | None = None

    def step(self) -> dict[str, Any]:
        objective = self.spec.metrics[0]
        try:
            if self.steps == 0:
                (start,) = self.cohort.start() or [None]
                self.first = start.get(objective.name) if start else None
            (metrics,) = self.cohort.step()
        except Diverged as error:
            metrics = {"diverged": str(error)}
        if metrics is None:
            return {"done": True}
        if metrics.get("diverged"):
            metrics = {**{metric.name: math.nan for metric in self.spec.metrics}, **metrics}
        self.steps += 1
        result = {"pass": self.steps, **metrics}
        value = float(result[objective.name])
        self.first = value if self.first is None else self.first
        result["diverged"] = bool(
            result.get("diverged") or why_diverged("", value, self.first, objective.goal)
        )
        ended = result["diverged"] or result.get("done") or result["pass"] >= self.passes
        return {**result, "done": bool(ended)}

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        saved = {"steps": self.steps, "first": self.first, "state": self.cohort.state(0)}
        Path(checkpoint_dir, _CHECKPOINT).write_bytes(states.to_bytes(saved))

    def load_checkpoint(self, checkpoint: Any) -> None:
        saved = states.from_bytes(Path(checkpoint, _CHECKPOINT).read_bytes())
        if saved["state"] is not None:
            self.steps, self.first = saved["steps"], saved["first"]
            self.cohort.load([saved["state"]])

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        self.setup(new_config)
        return True

    def cleanup(self) -> None:
        self.cohort.close()
