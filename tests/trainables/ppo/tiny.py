from tests.trainables.built_ins import Tiny

# A pass is not a whole number of episodes, so a saved run stops in the middle of one.
TINY = {
    "ppo": Tiny(
        params={"environments": 3, "rollout_steps": 7, "updates": 2, "epochs": 2, "minibatches": 2},
        huge={"lr": 1e20},
        data={"env": "Pendulum-v1", "max_steps": 11},
        paper={"rollout_steps": 64, "updates": 2, "minibatches": 1},
    )
}
