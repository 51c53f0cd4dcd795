from tests.trainables.built_ins import Tiny

TINY = {
    "costly_features": Tiny(
        params={
            "width": 32,
            "environments": 16,
            "pool_episodes": 50,
            "batch_steps": 64,
            "updates_per_pass": 5,
            "exploration_updates": 20,
            "pretrain_steps": 20,
            "pretrain_rows": 64,
            "first_drop": 1,
            "drop_every": 2,
        },
        huge={"lr": 1e12, "pretrain_lr": 1e12},
        data={"generator": "wine", "costs": "random"},
        paper={"updates_per_pass": 2, "pretrain_steps": 3},
    )
}
