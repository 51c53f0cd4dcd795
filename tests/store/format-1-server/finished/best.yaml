name: finished
folder: /srv/tuner-format-1/.server/submissions/finished/files
trainable: train.py:train
metric:
  name: loss
  goal: minimize
  summary: last
  log: false
seed: 0
parameters:
  rate: 0.718600945694576
result:
  trial: 2
  search_value: 0.0003538535671447331
