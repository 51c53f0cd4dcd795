name: finished
folder: /srv/tuner-format-1/.server/submissions/finished/files
trainable: train.py:train
metric:
  name: loss
  goal: minimize
  summary: last
  log: false
method: random
trials: 6
seed: 0
parameters:
  rate:
    distribution: uniform
    min: 0.1
    max: 0.9
