name: confirming
trainable: costly_features
data:
  generator: wine
  seed: 0
  costs: random
metric:
  name: return
  goal: maximize
  summary: last
  log: false
method: random
trials: 3
passes: 4
seed: 0
parameters:
  width:
    value: 8
  environments:
    value: 4
  pool_episodes:
    value: 8
  batch_steps:
    value: 16
  updates_per_pass:
    value: 5
  exploration_updates:
    value: 20
  pretrain_steps:
    value: 20
  pretrain_rows:
    value: 64
  first_drop:
    value: 1
  drop_every:
    value: 2
  lr:
    distribution: log_uniform_values
    min: 0.001
    max: 0.1
confirm:
  top: 2
  seeds: 2
keep_checkpoints: 1
checkpoint_every: 1.0e-09
