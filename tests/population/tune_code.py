"""The problem of `descent.py` as Ray Tune code with checkpoints."""

import json
import tempfile
from pathlib import Path

from ray import tune

from tests.population.descent import PASSES, advance


def function(config):
    x, first = 5.0, 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder:
            x, first = json.loads(Path(folder, "state.json").read_text())
    for done in range(first, PASSES):
        x = advance(x, done, config["lr"], 0)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "state.json").write_text(json.dumps([x, done + 1]))
            tune.report({"loss": x * x}, checkpoint=tune.Checkpoint.from_directory(folder))


class Class(tune.Trainable):
    x = 5.0

    def step(self):
        self.x = advance(self.x, self.iteration, self.config["lr"], 0)
        return {"loss": self.x**2, "done": self.iteration + 1 == PASSES}

    def save_checkpoint(self, folder):
        return {"x": self.x}

    def load_checkpoint(self, saved):
        self.x = saved["x"]
