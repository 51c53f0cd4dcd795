"""PPO on CartPole with RLlib, whose env runners are Ray actors of the trial's own."""

import shutil

import gymnasium
import torch
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.core.rl_module import RLModule

ENV = "CartPole-v1"
BATCH = 1000


def mean_return(folder):
    """Play the same five episodes with the policy of the folder's last checkpoint."""
    checkpoint = max(folder.glob("checkpoint-*"))
    module = RLModule.from_checkpoint(checkpoint / "learner_group/learner/rl_module/default_policy")
    env, total = gymnasium.make(ENV), 0.0
    for episode in range(5):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            output = module.forward_inference({"obs": torch.from_numpy(observation)[None]})
            observation, reward, *ended, _ = env.step(int(output["action_dist_inputs"].argmax()))
            total, over = total + reward, any(ended)
    return total / 5


def train(params, seed, trial_dir):
    algorithm = (
        PPOConfig()
        .environment(ENV)
        .env_runners(num_env_runners=params["env_runners"])
        .training(lr=params["lr"], entropy_coeff=params["entropy_coeff"])
        .training(train_batch_size_per_learner=BATCH, num_epochs=8)
        .debugging(seed=seed % 2**31)
        .build_algo()
    )
    try:
        if saved := sorted(trial_dir.glob("checkpoint-*")):
            algorithm.restore_from_path(saved[-1])
        while algorithm.iteration * BATCH < params["timesteps"]:
            algorithm.train()
            # A stop in the middle of saving must leave the earlier checkpoint whole.
            algorithm.save_to_path(trial_dir / "partial")
            (trial_dir / "partial").rename(trial_dir / f"checkpoint-{algorithm.iteration:06d}")
            for older in sorted(trial_dir.glob("checkpoint-*"))[:-1]:
                shutil.rmtree(older)
            score = mean_return(trial_dir)
            yield {"return": score, "timesteps": algorithm.iteration * BATCH}
    finally:
        algorithm.stop()  # This ends its actors, whose CPUs the next trial needs.
