# The accuracy-cost front on scikit-learn's digits: one agent for each price of a feature.
name: costly_features_front
trainable: costly_features
data: {generator: digits}
metrics:
  - {name: accuracy, goal: maximize}
  - {name: cost, goal: minimize}
method: grid
seed: 0
parameters:
  preset: small
  lambda: {values: [0.005, 0.01, 0.02, 0.04, 0.08]}
