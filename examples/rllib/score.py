"""Scores the policy in a folder that `tuner export --files` wrote. It starts no Ray."""

import sys
from pathlib import Path

from ray.rllib.core.rl_module import RLModule
from train import mean_return

checkpoint = max(Path(sys.argv[1]).resolve().glob("checkpoint-*"))
policy = checkpoint / "learner_group/learner/rl_module/default_policy"
print(mean_return(RLModule.from_checkpoint(policy)))
