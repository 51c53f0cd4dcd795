name: tune-class
trainable: train.py:Descent
metric: {name: loss, goal: minimize}
trials: 20
passes: 10  # in place of stop={"training_iteration": 10}
parameters:
  lr: {min: 1e-3, max: 10, log: true}
