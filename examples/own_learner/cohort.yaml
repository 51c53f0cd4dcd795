name: own-cohort
trainable: descent.py:Descents
trials: 200
parameters:
  lr: {min: 1e-3, max: 10, log: true}
