"""Gradient descent on x², through the contract that the built-ins use."""

import numpy as np

from trainables import Cohort, Learner, Metric, Parameter, Spec

PARAMETERS = [Parameter("lr", float, 0.1, "the step size", above=0)]
METRICS = [Metric("loss", "minimize", "x²", log=True)]


class Descent(Learner):
    spec = Spec("descent", parameters=PARAMETERS, metrics=METRICS, passes=10)
    x = 1.0

    def start(self):
        return {"loss": self.x**2}

    def step(self):
        self.x -= self.params["lr"] * 2 * self.x
        return {"loss": self.x**2}

    def state(self):
        return {"x": self.x}

    def load(self, state):
        self.x = state["x"]


class Descents(Cohort):
    """The same for many trials at once, in one array."""

    spec = Spec(
        "descents",
        parameters=PARAMETERS,
        metrics=METRICS,
        passes=10,
        cohort_size=lambda data, device: 64,
    )

    def __init__(self, members, data, seed, device):
        super().__init__(members, data, seed, device)
        self.lr = np.array([params["lr"] for params in members])
        self.x = np.ones(len(members))

    def step(self):
        self.x -= self.lr * 2 * self.x
        return [{"loss": x**2} for x in self.x]

    def keep(self, positions):
        self.lr, self.x = self.lr[list(positions)], self.x[list(positions)]
