"""Functions with known answers, and sweeps of them."""

import math
import random

from tests.toys import ROOT

X = {"x": {"min": 0.0, "max": 1.0}}


def bowl(params, data, seed):
    """The best x is `data["at"]`. The loss there is `floor`, times the task's `size`."""
    data = data or {}
    noise = random.Random(f"{seed}/{params.get('floor')}").gauss(0, params.get("noise", 0.01))
    for done in range(1, 5):
        loss = (params["x"] - data.get("at", 0.5)) ** 2 + params.get("floor", 1) + noise
        yield {"loss": data.get("size", 1) * (loss + params.get("slow", 0) / done)}


def broken(params):
    raise RuntimeError("no licence for this solver")


def fragile(params, seed):
    """It is the best of all, but diverges on fresh seeds that are even."""
    yield {"loss": 0.2}
    yield {"loss": math.inf if seed and seed % 2 == 0 else 0.1 + params["x"] / 10 + seed / 1e12}


def seedless(params):
    return {"loss": params["x"] + 5}


def learner(name="bowl", **parameters):
    return {"trainable": f"tests.comparison.learners:{name}", "parameters": parameters}


def source(trainable, **keys):
    base = {"folder": ROOT, "metric": "loss", "method": "random", "parameters": X, "trials": 12}
    return {**base, "trainable": trainable, **keys}
