name: stacked-digits
trainable: digits.py:Digits
metric: {name: accuracy, goal: maximize}
method: qmc
trials: 64
passes: 10
parameters:
  lr: {min: 1e-4, max: 1, log: true}
  weight_decay: {min: 1e-4, max: 1, log: true}
