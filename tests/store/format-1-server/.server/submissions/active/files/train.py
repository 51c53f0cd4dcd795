import tuner


def train(config):
    x = 0.0
    for _ in range(4):
        x += config["rate"] * (3 - x)
        tuner.report({"loss": (3 - x) ** 2})
