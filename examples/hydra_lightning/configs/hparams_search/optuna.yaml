# @package _global_
# This file was written for Hydra's Optuna plugin, and `hydra/sweeper=tuner` takes it as it is.
defaults:
  - override /hydra/sweeper: optuna

optimized_metric: val/acc

hydra:
  mode: MULTIRUN
  sweeper:
    _target_: hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper
    storage: null
    study_name: null
    n_jobs: 1
    direction: maximize
    n_trials: 20
    sampler:
      _target_: optuna.samplers.TPESampler
      seed: 1234
      n_startup_trials: 10
    params:
      model: choice(linear, mlp)
      model.optimizer.lr: tag(log, interval(0.00001, 0.1))
      data.batch_size: choice(32, 64, 128)
