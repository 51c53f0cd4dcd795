"""Sweep file -> a validated `Sweep` and its search space."""

from tuner.config.loader import Source, load, outline
from tuner.config.settings import Objective
from tuner.config.shipped import shipped_files
from tuner.config.space import Params, Space
from tuner.config.sweep import Sweep

__all__ = ["Objective", "Params", "Source", "Space", "Sweep", "load", "outline", "shipped_files"]
