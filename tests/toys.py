"""Small learners with known answers. A sweep names them as `tests.toys:Bowl` and so on."""

import ctypes
import math
import os
import signal
import time
from pathlib import Path

import numpy as np

from trainables import Cohort, Learner, Metric, Parameter, Spec

ROOT = str(Path(__file__).parents[1])


def source(toy, parameters, **keys):
    """A sweep of one of these learners, which minimises `loss`."""
    base = {"folder": ROOT, "trainable": f"tests.toys:{toy}", "metric": "loss"}
    return {**base, "parameters": parameters, **keys}


class Scripted(Learner):
    """Reports the `curve` that it is given. "nan" and "raise" are items too."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.left = list(self.params["curve"])

    def start(self):
        return {"loss": self.params["start"]} if "start" in self.params else None

    def step(self):
        if not self.left:
            return None
        value = self.left.pop(0)
        if value == "raise":
            raise ValueError("the script says so")
        return {"loss": float(value)}


class Bowl(Learner):
    """The best x is 0.01 and the best y 0.5. Above `cliff` x gives NaN; so does `bad_seed`."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.passes = 0
        self.noise = np.random.default_rng([self.seed, int(self.params["x"] * 1e9)]).normal()

    def step(self):
        p = self.params
        self.passes += 1
        if p["x"] > p.get("cliff", math.inf) or self.seed == p.get("bad_seed"):
            return {"loss": math.nan}
        loss = (math.log10(p["x"]) + 2) ** 2 + (p.get("y", 0.5) - 0.5) ** 2
        loss += p.get("noise", 0) * self.noise + p.get("slow", 0) / self.passes
        return {"loss": loss, "size": p["x"], "done": self.passes == p.get("length", 1)}


class Fragile(Learner):
    """Its loss is x. Below `unsafe` it diverges on every seed but the search's and odd ones."""

    def step(self):
        unsafe = self.params["x"] < self.params["unsafe"] and self.seed and self.seed % 2 == 0
        return {"loss": math.nan if unsafe else self.params["x"], "done": True}


class Walk(Learner):
    """A random walk that can be saved, that sleeps, and that misbehaves when told to."""

    spec = Spec("walk", tested=True)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.rng = np.random.default_rng(self.seed)
        self.position, self.passes = self.params["x"], 0

    def step(self):
        p = self.params
        time.sleep(0 if p["x"] == p.get("quick_x") else p.get("sleep", 0))
        self.passes += 1
        if "diary" in p:
            with Path(p["diary"]).open("a") as diary:
                print(p["x"], self.passes, os.getpid(), time.time(), file=diary)
        if self.passes in np.atleast_1d(p.get("at", 1)):
            misbehave(p.get("fault"), p.get("marker") and f"{p['marker']}-{self.passes}")
        self.position += self.rng.normal() * 0.01
        return {"loss": self.position, "gpus": len(os.environ.get("CUDA_VISIBLE_DEVICES", ""))}

    def state(self):
        return {"rng": self.rng.bit_generator.state, "at": (self.position, self.passes)}

    def load(self, state):
        self.rng.bit_generator.state = state["rng"]
        self.position, self.passes = state["at"]

    def weights(self):
        return {"position": self.position, "bulk": np.zeros(self.params.get("bytes", 1), "u1")}

    def test(self):
        return {"score": 2 * self.position}


def misbehave(fault, marker=None):
    """With a `marker` file, only the first time."""
    if marker and Path(marker).exists():
        return
    if marker and fault:
        Path(marker).touch()
    if fault == "talk":
        print("a member speaks")
    if fault == "raise":
        raise RuntimeError("this member is broken")
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang":
        time.sleep(3600)
    if fault == "native hang":  # holds the GIL, and no signal handler can run
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        ctypes.PyDLL(None).sleep(3600)


class Herd(Cohort):
    """Members report x / pass, and how many they are."""

    spec = Spec(
        "herd",
        parameters=[
            Parameter("x", float, 1.0, "the loss at pass 1"),
            Parameter("fault", str, "", "how it misbehaves"),
            Parameter("pen", int, 0, "who may share a kernel", shared=True),
        ],
        metrics=[Metric("loss", "minimize", "x / pass")],
        passes=3,
        cohort_size=lambda data, device: 64,
    )
    passes = 0

    def step(self):
        self.passes += 1
        assert len({member["pen"] for member in self.members}) == 1
        for member in self.members if self.passes == 2 else ():
            misbehave(member["fault"])
        return [{"loss": m["x"] / self.passes, "herd": len(self.members)} for m in self.members]

    def keep(self, positions):
        self.members = [self.members[at] for at in positions]
