# TDC's step sizes and trace decay, on a random MDP with 201 features.
name: tdc
trainable: tdc
data: {generator: random_mdp}
metric: {name: mspbe, goal: minimize}
method: auto
budget: {passes: 2000}
passes: 50
seed: 0
parameters:
  sigma_theta: {min: 1e-6, max: 1e-1, log: true}
  sigma_omega: {min: 1e-6, max: 1e-1, log: true}
  et_lambda: {min: 0.0, max: 1.0}
