program: train.py
project: descent
method: random
run_cap: 12
metric:
  name: loss
  goal: minimize
parameters:
  lr:
    distribution: log_uniform_values
    min: 1e-3
    max: 1
  epochs:
    value: 10
early_terminate:
  type: hyperband
  min_iter: 3
  strict: false
command:
  - ${env}
  - python
  - ${program}
