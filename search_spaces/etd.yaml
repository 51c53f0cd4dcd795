# Emphatic TD's step size and trace decay, on a random MDP with 201 features.
name: etd
trainable: etd
data: {generator: random_mdp}
metric: {name: mspbe, goal: minimize}
method: auto
budget: {passes: 1500}
passes: 50
seed: 0
parameters:
  sigma_theta: {min: 1e-7, max: 1e-2, log: true}
  et_lambda: {min: 0.0, max: 1.0}
