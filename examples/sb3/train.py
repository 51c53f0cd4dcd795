"""An ordinary Stable-Baselines3 script. It writes TensorBoard files and knows nothing of sweeps."""

import argparse

from stable_baselines3 import PPO

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=3e-4)
parser.add_argument("--timesteps", type=int, default=20_480)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

model = PPO(
    "MlpPolicy",
    "CartPole-v1",
    learning_rate=args.lr,
    n_steps=256,
    seed=args.seed,
    tensorboard_log="runs",
)
model.learn(args.timesteps)
