name: finished
trainable: train.py:train
metric: {name: loss, goal: minimize}
method: random
trials: 6
seed: 0
parameters:
  rate: {min: 0.1, max: 0.9}
