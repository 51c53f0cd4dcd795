"""The Tune trainable that carries cohorts. Its actor is reused from one cohort to the next."""

import contextlib
import gc
import time
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from socket import gethostname
from typing import Any

import ray
from ray import tune

from tuner.errors import TunerError
from tuner.execution.group import Bench
from tuner.execution.guards import environment, threads_capped
from tuner.execution.jobs import Ended, Job, Message, Passes, Plan
from tuner.execution.runner import Runner
from tuner.execution.shipment import Arrival, Shipment
from tuner.execution.worker_log import WorkerLog
from tuner.version import __version__

# Tune spends about 2 ms on a result, so cheap passes travel back in batches.
_BATCH_SECONDS = 0.25
# After this many brief trials in a row, their outcomes are batched too.
_TRUSTED = 16
_BRIEF_SECONDS = 0.05


@dataclass(frozen=True)
class Kit:
    """What each worker is given once."""

    plan: Plan
    data: Any
    """A reference into the object store."""
    shipment: Shipment | None
    board: Any
    cpus: float


@dataclass
class Order:
    """Hides jobs from Tune, which copies, prints and keeps whatever it can see in a config."""

    jobs: Sequence[Job]

    def __deepcopy__(self, memo: object) -> "Order":
        return self

    def __repr__(self) -> str:
        return "cohort"


@dataclass
class Batch:
    """Hides messages from Tune, which flattens the dicts in a result."""

    messages: list[Message]
    over: bool = False
    """The cohort is. The driver ends the Tune trial when it has another."""


class Worker(tune.Trainable):
    sweep_name = ""
    _brief = 0

    def __repr__(self) -> str:
        return f"sweep {self.sweep_name}"

    def setup(self, config: dict[str, Any], version: str, kit: Kit) -> None:  # type: ignore[override]
        def judge(rung: int, scores: Mapping[int, float]) -> Any:
            return ray.get(kit.board.judge.remote(rung, scores))

        if version != __version__:
            raise TunerError(f"Version mismatch: {gethostname()} has tuner {__version__}.")
        self._limits = contextlib.ExitStack()
        self._limits.enter_context(threads_capped(kit.cpus))
        # Tune's own default for its workers: Lightning can hang if it forks in one.
        self._limits.enter_context(environment({"PL_DISABLE_FORK": "1"}))
        here = kit.shipment.arrival(kit.plan) if kit.shipment else Arrival()
        plan = here.plan(kit.plan)
        device = "cuda" if ray.get_gpu_ids() else "cpu"
        self._runner = Runner(Bench(plan, None, device, judge, disposable=True))
        self._runner.import_code()
        self._runner.bench = replace(self._runner.bench, data=here.moved(ray.get(kit.data)))
        gc.freeze()  # or each full collection walks through all that the libraries hold
        self._log = WorkerLog(plan.objectives[0].name)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._steps: Generator[list[Message], None, None] = self._runner.run(
            new_config["order"].jobs
        )
        self._over_at = 0.0
        self._log.received(new_config["order"].jobs)
        # The driver times a cohort from its first result, to tell a hang from a crash.
        self._announce = self._runner.bench.plan.trial_timeout is not None
        return True

    def step(self) -> dict[str, Any]:
        batch: list[Message] = []
        if self._over_at:
            time.sleep(min(_BATCH_SECONDS, (time.monotonic() - self._over_at) / 8))
            return {"batch": Batch(batch, over=True)}
        if self._announce:
            self._announce = False
            return {"batch": Batch(batch)}
        growing: dict[str, Passes] = {}
        due = time.monotonic() + _BATCH_SECONDS
        for messages in self._steps:
            for message in messages:
                last = growing.get(message.run) if isinstance(message, Passes) else None
                if isinstance(message, Passes):
                    if last and message.first == last.first + len(last.rows):
                        last.rows.extend(message.rows)
                        continue
                    growing[message.run] = message
                elif isinstance(message, Ended):
                    self._brief = self._brief + 1 if message.run.seconds < _BRIEF_SECONDS else 0
                batch.append(message)
            # An outcome should not wait for the next trial of its pack, which may hang.
            if time.monotonic() >= due or (batch and not messages and self._brief < _TRUSTED):
                self._log.sent(batch)
                return {"batch": Batch(batch)}
        self._log.sent(batch)
        self._over_at = time.monotonic()
        return {"batch": Batch(batch, over=True)}

    def cleanup(self) -> None:
        self._steps.close()
