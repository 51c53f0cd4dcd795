# The learning rate and the target network's step, on scikit-learn's digits.
# Returns are noisy until the rate drops, so no trial is stopped early.
name: costly_features
trainable: costly_features
data: {generator: digits}
metric: {name: return, goal: maximize}
method: qmc
trials: 6
seed: 0
parameters:
  preset: small
  lambda: 0.02
  lr: {min: 4e-4, max: 3e-3, log: true}
  rho: {min: 0.02, max: 0.2, log: true}
