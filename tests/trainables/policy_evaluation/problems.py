"""Small datasets, and cohorts that use every parameter."""

import numpy as np

from trainables.policy_evaluation.data.dataset import Dataset, Recording, Transitions
from trainables.policy_evaluation.specs import SPECS

SPEC = {spec.name: spec for spec in SPECS}
NAMES = list(SPEC)
SEED = 7

SCHEDULES = {
    "inner_loop_multiplier": 0.7,
    "batch_svrg_init_ratio": 0.2,
    "batch_svrg_increment_ratio": 2.0,
    "scsg_batch_size_ratio": 0.3,
    "stored_start": True,
    "reports_per_pass": 3,
}
MEMBERS = [
    {"sigma_theta": 0.02, "sigma_omega": 0.05},
    {"sigma_theta": 0.03, "sigma_omega": 0.01, "rho": 0.3, "et_lambda": 0.6},
    {"sigma_theta": 0.01, "rho": 0.1, "rho_omega": 0.2, "rho_ac": 0.4, "et_lambda": 1.0},
]


def dataset(n=125, d=11, gamma=0.8):
    """Episodes over 30 states, some terminated and some cut off, with a start and held-out data."""
    rng = np.random.default_rng(0)
    features = np.vstack([rng.normal(size=(30, d)) / np.sqrt(d), np.zeros(d)])

    def walk():
        visited = rng.integers(30, size=n + 1, dtype=np.int32)
        ends = rng.random(n) < 0.1
        next_states = np.where(ends & (rng.random(n) < 0.5), np.int32(30), visited[1:])
        restarts = np.concatenate([[True], ends[:-1]])
        return Transitions(features, visited[:-1], next_states, rng.normal(size=n), restarts)

    return Dataset.of(Recording(walk(), gamma, walk(), rng.normal(size=d), rng.normal(size=d)))


def only_known(name, params):
    known = {parameter.name for parameter in SPEC[name].parameters}
    return {key: value for key, value in params.items() if key in known}


def members(name, **overrides):
    return [only_known(name, {**SCHEDULES, **own, **overrides}) for own in MEMBERS]


def build(name, params, data, device="cpu"):
    return SPEC[name].build(params, data, SEED, device)


def path(cohort, steps):
    """The weights after each step: steps × members × (θ, ω) × d."""
    visited = []
    for _ in range(steps):
        count = len(cohort.step())
        visited.append([list(cohort.weights(position).values()) for position in range(count)])
    return np.array(visited)


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12, equal_nan=False)
