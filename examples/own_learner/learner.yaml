name: own-learner
trainable: descent.py:Descent
trials: 20
parameters:
  lr: {min: 1e-3, max: 10, log: true}
