"""Writes the checkpoints in this folder. They were made with commit 9fb85f3 on PYTHONPATH.

Each file holds a run's settings, its state after one pass, and the metrics of the pass after that.
"""

from pathlib import Path

import trainables
from trainables import states

PPO = {"environments": 3, "rollout_steps": 7, "updates": 2, "minibatches": 2, "hidden": 4}
RUNS = {
    "ppo-cart_pole": (PPO, {"env": "CartPole-v1"}),
    "ppo-pendulum": ({**PPO, "value_clip": 0.1}, {"env": "Pendulum-v1", "max_steps": 11}),
    "ppo-acrobot": ({**PPO, "decay_updates": 5}, {"env": "Acrobot-v1", "max_steps": 11}),
    "rl_de": (
        {"population": 6, "dimension": 2, "budget": 24, "n_step": 2, "rounds": 1, "hidden": 4}
        | {"validation_runs": 1, "lr": 1e-3, "lr_critic": 1e-2},
        {},
    ),
    "prompt_editing": (
        {"exemplars": 1, "pool_size": 3, "episodes": 8, "updates": 2, "width": 4, "hidden": 4},
        {"pool": 5, "train": 1, "validation": 1, "test": 1, "max_tokens": 5},
    ),
    "reinforce": (
        {"width": 4, "layers": 1, "heads": 2, "batch_size": 16, "instances_per_pass": 40}
        | {"lr": 1e-5},
        {"validation": 32, "test": 32},
    ),
    "costly_features": (
        {"width": 8, "environments": 16, "pool_episodes": 50, "batch_steps": 64, "first_drop": 1}
        | {"updates_per_pass": 5, "exploration_updates": 20, "pretrain_steps": 20},
        {"generator": "wine"},
    ),
}

if __name__ == "__main__":
    for label, (params, data) in RUNS.items():
        spec = trainables.spec(label.partition("-")[0])
        run = spec.build([params], spec.data.load(data), 0)
        run.step()
        saved = {"params": params, "data": data, "state": run.state(0), "next": run.step()[0]}
        Path(__file__).with_name(f"{label}.npz").write_bytes(states.to_bytes(saved))
