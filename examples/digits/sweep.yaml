name: digits
trainable: train.py:fit
metric: {name: val_loss, goal: minimize}
trials: 24
parameters:
  lr: {min: 1e-4, max: 3, log: true}
  epochs: 18
early_terminate: {type: hyperband, min_iter: 2}
confirm: {top: 3, seeds: 3}
