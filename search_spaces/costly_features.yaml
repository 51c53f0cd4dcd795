# The learning rate and the target network's step, on scikit-learn's digits.
name: costly_features
trainable: costly_features
data: {generator: digits}
metric: {name: return, goal: maximize}
method: auto
budget: {passes: 240}
seed: 0
parameters:
  preset: small
  lambda: 0.02
  lr: {min: 4e-4, max: 3e-3, log: true}
  rho: {min: 0.02, max: 0.2, log: true}
confirm: {top: 2, seeds: 3}
