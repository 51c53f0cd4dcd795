"""When to lower the learning rate, keep the model and stop."""

import math
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from trainables.learner import Params, State


@dataclass
class Schedule:
    lr: float
    passes: int = 0
    misses: int = 0
    """Windows in a row whose validation average was not the best."""
    best_validation: float = -math.inf
    previous_training: float = -math.inf
    window: list[tuple[float, float]] = field(default_factory=list)
    drops: int = 0

    @classmethod
    def restore(cls, saved: State, params: Params) -> "Schedule":
        """The saved schedule, with its drops applied to the rate in `params`."""
        own: dict[str, Any] = {"lr": params["lr"], "drops": 0, "window": list(saved["window"])}
        schedule = cls(**{**saved, **own})
        if "drops" in saved:
            for _ in range(saved["drops"]):
                schedule._drop(params)
        else:  # older checkpoints hold only the rate that their drops led to
            while schedule.lr > saved["lr"] and schedule.drops < schedule.passes:
                schedule._drop(params)
        return schedule

    def forget_returns(self, kept_return: float) -> None:
        """Forget the returns seen so far, which a new λ makes incomparable."""
        self.best_validation, self.previous_training = kept_return, -math.inf
        self.misses, self.window = 0, []

    def record(self, params: Params, validation: float, training: float) -> bool:
        """Take one pass's returns, and say whether to keep the model as it now is."""
        self.passes += 1
        since = self.passes - params["first_drop"]
        if params["schedule"] == "fixed" and since >= 0 and since % params["drop_every"] == 0:
            self._drop(params)
        self.window.append((validation, training))
        if len(self.window) < params["window"]:
            # Until a first window has been judged, the latest model is all there is.
            return self.passes == len(self.window)

        validation, training = map(fmean, zip(*self.window, strict=True))
        self.window = []
        if params["schedule"] == "plateau" and training <= self.previous_training:
            self._drop(params)
        self.previous_training = training
        self.misses = 0 if validation > self.best_validation else self.misses + 1
        self.best_validation = max(validation, self.best_validation)
        return self.misses == 0

    def exhausted(self, params: Params) -> bool:
        return bool(0 < params["patience"] <= self.misses)

    def _drop(self, params: Params) -> None:
        self.lr = max(self.lr * params["lr_factor"], min(self.lr, params["lr_min"]))
        self.drops += 1


def exploration(params: Params, updates: int) -> tuple[float, float]:
    """ε and η after this many updates. They fall linearly, refreshed every ten updates."""
    done = min(1.0, updates // 10 * 10 / params["exploration_updates"])
    epsilon, eta = (
        (1 - done) * params[f"{name}_start"] + done * params[f"{name}_end"]
        for name in ("epsilon", "eta")
    )
    return epsilon, eta
