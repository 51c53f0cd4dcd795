"""PPO on CartPole with Stable-Baselines3. The script logs to TensorBoard and can be restarted."""

import argparse
from pathlib import Path

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

ENV = "CartPole-v1"
EVALUATE_EVERY = 512


def mean_reward(model):
    """Play the same five episodes each time, so that a saved model gets its score again."""
    return evaluate_policy(model, make_vec_env(ENV, n_envs=5, seed=1000), n_eval_episodes=5)[0]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=3e-4)
    parser.add_argument("--n_steps", type=int, default=256)
    parser.add_argument("--timesteps", type=int, default=8192)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    if Path("model.zip").exists():
        model = PPO.load("model.zip", make_vec_env(ENV))
    else:
        model = PPO("MlpPolicy", ENV, args.lr, args.n_steps, seed=args.seed, tensorboard_log="runs")

    while model.num_timesteps < args.timesteps:
        model.learn(EVALUATE_EVERY, reset_num_timesteps=False)
        model.logger.record("eval/mean_reward", mean_reward(model))
        model.logger.dump(model.num_timesteps)
        # A stop in the middle of saving must leave the earlier model whole.
        model.save("partial.zip")
        Path("partial.zip").replace("model.zip")


if __name__ == "__main__":
    main()
