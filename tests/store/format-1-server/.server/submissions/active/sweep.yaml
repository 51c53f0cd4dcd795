name: active
trainable: train.py:train
metric: {name: loss, goal: minimize}
method: random
trials: 6
seed: 1
parameters:
  rate: {min: 0.1, max: 0.9}
