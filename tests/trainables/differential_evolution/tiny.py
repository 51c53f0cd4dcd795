from tests.trainables.built_ins import Tiny

TINY = {
    "rl_de": Tiny(
        params={
            "population": 6,
            "dimension": 2,
            "budget": 24,
            "n_step": 2,
            "rounds": 1,
            "validation_runs": 1,
            "test_runs": 1,
        },
        huge={"lr": 1e20},
        # Noise comes from state inside COCO, which makes this suite the harder one to repeat.
        data={"suite": "bbob-noisy"},
        paper={"budget": 200},
    )
}
