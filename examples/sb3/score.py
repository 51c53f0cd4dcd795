"""Scores the model in a folder that `tuner export --files` wrote."""

import sys
from pathlib import Path

from stable_baselines3 import PPO
from train import mean_reward

print(mean_reward(PPO.load(Path(sys.argv[1], "model.zip"))))
