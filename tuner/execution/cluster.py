"""The documented import path of `start_ray`, which lives in `tuner.engines.ray.cluster`."""

from tuner.engines.ray.cluster import Cluster, start_ray

__all__ = ["Cluster", "start_ray"]
