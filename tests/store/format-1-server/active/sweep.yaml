name: active
folder: /srv/tuner-format-1/.server/submissions/active/files
trainable: train.py:train
metric:
  name: loss
  goal: minimize
  summary: last
  log: false
method: random
trials: 6
seed: 1
parameters:
  rate:
    distribution: uniform
    min: 0.1
    max: 0.9
