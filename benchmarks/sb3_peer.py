"""ppo_sweep.py's sweep with Stable-Baselines3 and Optuna. It prints the winner's parameters.

    python -m benchmarks.sb3_peer TRIALS PASSES

The networks, batches, normalisation and evaluations are those of `ppo`'s small preset. For speed it
has a process on each core with one thread, environments in that process without monitors or
checkers, no checks of distributions' arguments, and no logs or checkpoints.
"""

import json
import multiprocessing
import os
import statistics
import sys
import warnings

import gymnasium
import optuna
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

ENVIRONMENTS, ROLLOUT_STEPS, UPDATES, MINIBATCHES = 32, 64, 5, 4
DISTRIBUTIONS = {
    "lr": optuna.distributions.FloatDistribution(3e-4, 5e-3, log=True),
    "clip": optuna.distributions.FloatDistribution(0.1, 0.3),
    "epochs": optuna.distributions.IntDistribution(3, 8),
    "gamma": optuna.distributions.CategoricalDistribution([0.95, 0.98, 0.99]),
    "entropy_weight": optuna.distributions.FloatDistribution(1e-4, 1e-2, log=True),
}


def cart_poles(count):
    return DummyVecEnv([lambda: gymnasium.make("CartPole-v1", disable_env_checker=True)] * count)


def evaluate(model, episodes, seed):
    environments = VecNormalize(cart_poles(episodes), training=False, norm_reward=False)
    environments.obs_rms = model.get_vec_normalize_env().obs_rms
    environments.seed(seed)
    return float(evaluate_policy(model, environments, episodes, warn=False)[0])


def train(params, seed, passes):
    """The model, and its mean validation return over the passes."""
    torch.distributions.Distribution.set_default_validate_args(False)
    rows = ENVIRONMENTS * ROLLOUT_STEPS
    model = PPO(
        "MlpPolicy",
        VecNormalize(cart_poles(ENVIRONMENTS), gamma=params["gamma"]),
        learning_rate=params["lr"],
        n_steps=ROLLOUT_STEPS,
        batch_size=rows // MINIBATCHES,
        n_epochs=params["epochs"],
        gamma=params["gamma"],
        clip_range=params["clip"],
        ent_coef=params["entropy_weight"],
        policy_kwargs={"optimizer_kwargs": {"eps": 1e-5, "fused": True}},
        seed=seed,
        device="cpu",
    )
    returns = []
    for _ in range(passes):
        model.learn(UPDATES * rows, log_interval=None, reset_num_timesteps=False)
        returns.append(evaluate(model, 10, 10_000 + 100 * seed))
    return model, statistics.mean(returns)


def train_and_test(params, seed, passes):
    model, mean = train(params, seed, passes)
    return mean, evaluate(model, 100, 20_000 + 100 * seed)


def objective(params, passes):
    return train(params, 0, passes)[1]


def main(count, passes):
    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    sampler = optuna.samplers.QMCSampler(scramble=True, seed=0, warn_independent_sampling=False)
    study = optuna.create_study(direction="maximize", sampler=sampler)
    # Sobol points need no results, so all are asked for at once and the processes share no storage.
    trials = [study.ask(DISTRIBUTIONS) for _ in range(count)]
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        values = pool.starmap(objective, [(trial.params, passes) for trial in trials], chunksize=1)
    for trial, value in zip(trials, values, strict=True):
        study.tell(trial, value)
    print(json.dumps(study.best_params))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
