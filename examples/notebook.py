"""A sweep from a script or a notebook cell: the function needs no file of its own."""

import tuner


def rosenbrock(params):
    return (1 - params["x"]) ** 2 + 100 * (params["y"] - params["x"] ** 2) ** 2


SWEEP = {
    "trainable": rosenbrock,
    "metric": {"name": "height", "goal": "minimize"},
    "trials": 100,
    "parameters": {"x": {"min": -2.0, "max": 2.0}, "y": {"min": -1.0, "max": 3.0}},
}

if __name__ == "__main__":
    result = tuner.sweep(SWEEP)
    print(result.best.params, result.best.value)
