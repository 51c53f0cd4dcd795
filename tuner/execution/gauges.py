"""A sweep's progress as Prometheus metrics, on the port where Ray serves its own."""

from collections import Counter

from tuner.observer import Observer
from tuner.records import STATES, Trial
from tuner.store import Stored


class Gauges(Observer):
    """Ray exports them as `ray_tuner_trials` and `ray_tuner_best_value`."""

    def __init__(self) -> None:
        self._ended: Counter[str] = Counter()
        self._best: dict[str, float] = {}
        self._counted = 0
        """How many of the sweep's runs there were at the last count."""
        self._started = 0
        self._connected = False

    def opened(self, stored: Stored) -> None:
        self._stored = stored
        for trial in stored.trials:
            self.ended(trial)

    def connected(self, dashboard: str | None, workers: int) -> None:
        from ray.util.metrics import Gauge

        self._trials = Gauge("tuner_trials", "Trials by outcome.", ("sweep", "outcome"))
        self._value = Gauge(
            "tuner_best_value", "The best value of a complete trial.", ("sweep", "metric")
        )
        self._connected = True
        self._publish()

    def passes(self, run: Trial, first: int, rows: object) -> None:
        if len(self._stored.runs) != self._counted:
            self._publish()

    def ended(self, run: Trial) -> None:
        if run.phase != "search" or run.state == "running":
            return
        self._ended[run.state] += 1
        if run.state == "complete":
            for objective, value in zip(
                self._stored.sweep.objectives, run.values or (), strict=True
            ):
                best = self._best.get(objective.name, value)
                self._best[objective.name] = min(best, value, key=objective.loss)
        self._publish()

    def _publish(self) -> None:
        if not self._connected:
            return
        runs, sweep = self._stored.runs, self._stored.sweep.name
        # Only the newest runs are looked at, so that the cost does not grow with the sweep.
        newest = zip(range(len(runs) - self._counted), reversed(runs.values()), strict=False)
        self._started += sum(run.phase == "search" for _, run in newest)
        self._counted = len(runs)
        counts = {**self._ended, "running": self._started - self._ended.total()}
        for state in STATES:
            self._trials.set(counts.get(state, 0), {"sweep": sweep, "outcome": state})
        for metric, value in self._best.items():
            self._value.set(value, {"sweep": sweep, "metric": metric})
