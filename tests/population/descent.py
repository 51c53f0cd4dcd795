"""One problem as each kind of code that can be forked: gradient descent on x² with noisy gradients.

Large steps get near the optimum soon, and only small ones stay there.
"""

import json
import math
import random
from pathlib import Path

from trainables import Cohort, Learner, Parameter, Spec

PASSES = 12


def advance(x, done, lr, seed):
    return x - lr * (x + random.Random(f"{seed}/{done}").gauss(0, 0.3))


def expected(schedule, seed=0, passes=PASSES):
    """Return the last loss under a trial's schedule, without any of tuner's machinery."""
    x = 5.0
    for done in range(passes):
        lr = [change.params["lr"] for change in schedule if change.after <= done][-1]
        x = advance(x, done, lr, seed)
    return x * x


class Descent(Learner):
    x, done = 5.0, 0

    def step(self):
        p = self.params
        self.x, self.done = advance(self.x, self.done, p["lr"], self.seed), self.done + 1
        if "diary" in p:
            with Path(p["diary"]).open("a") as diary:
                print(self.done, file=diary)
        loss = math.nan if p["lr"] > p.get("cliff", 9) and self.done > 1 else self.x**2
        return {"loss": loss, "rate": p["lr"], "samples": 70 * self.done}

    def state(self):
        return {"at": [self.x, self.done], "width": self.params.get("width")}

    def load(self, state):
        assert state["width"] == self.params.get("width")
        self.x, self.done = state["at"]


class Stubborn(Descent):
    """It restores its old rate, as an optimiser does."""

    def state(self):
        return {**super().state(), "lr": self.params["lr"]}

    def load(self, state):
        super().load(state)
        self.params = {**self.params, "lr": state["lr"]}


class Descents(Cohort):
    spec = Spec("descents", parameters=[Parameter("lr", float, 0.1, "the step size")])

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.xs, self.done = [5.0] * len(self.members), 0

    def step(self):
        pairs = zip(self.xs, self.members, strict=True)
        self.xs = [advance(x, self.done, member["lr"], self.seed) for x, member in pairs]
        self.done += 1
        return [{"loss": x * x, "together": len(self.xs)} for x in self.xs]

    def keep(self, positions):
        self.members, self.xs = ([own[at] for at in positions] for own in (self.members, self.xs))

    def state(self, position):
        return {"x": self.xs[position], "done": self.done}

    def load(self, states):
        self.xs, self.done = [state["x"] for state in states], states[0]["done"]


def resumable(params, seed, trial_dir):
    file = Path(trial_dir) / "state.json"
    x, first = json.loads(file.read_text()) if file.exists() else (5.0, 0)
    for done in range(first, PASSES):
        x = advance(x, done, params["lr"], seed)
        file.write_text(json.dumps([x, done + 1]))
        yield {"epoch": done, "loss": x * x}
