from tests.trainables.built_ins import Tiny

TINY = {
    "reinforce": Tiny(
        params={"width": 8, "layers": 1, "heads": 2, "batch_size": 16, "instances_per_pass": 40},
        huge={"lr": 1e30},
        data={"validation": 32, "test": 32},
        paper={"instances_per_pass": 128},
    )
}
