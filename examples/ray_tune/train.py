"""Gradient descent on x², written for Ray Tune in both of its styles."""

from ray import tune


def descend(config):
    x = 1.0
    for _ in range(10):
        x -= config["lr"] * 2 * x
        tune.report({"loss": x**2})


class Descent(tune.Trainable):
    def setup(self, config):
        self.x = 1.0

    def step(self):
        self.x -= self.config["lr"] * 2 * self.x
        return {"loss": self.x**2}

    def save_checkpoint(self, checkpoint_dir):
        return {"x": self.x}

    def load_checkpoint(self, checkpoint):
        self.x = checkpoint["x"]
