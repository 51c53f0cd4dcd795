"""Scores the policy in a folder that `tuner export --files` wrote. It starts no Ray."""

import sys
from pathlib import Path

from train import mean_return

print(mean_return(Path(sys.argv[1]).resolve()))
