from tests.trainables.built_ins import Tiny

TINY = {
    "prompt_editing": Tiny(
        params={"exemplars": 1, "pool_size": 3, "episodes": 8, "updates": 2, "epochs": 2},
        huge={"lr": 1e20},
        data={"pool": 5, "train": 1, "validation": 1, "test": 1, "max_tokens": 5},
        paper={"pool_size": 5, "edits": 2, "episodes": 2, "updates": 2, "minibatches": 1},
    )
}
