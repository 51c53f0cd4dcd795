name: tune-function
trainable: train.py:descend
metric: {name: loss, goal: minimize}
trials: 20
parameters:
  lr: {min: 1e-3, max: 10, log: true}
