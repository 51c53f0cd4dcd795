# The two step sizes of the primal-dual batch gradient, on a random MDP with 201 features.
name: pdbg
trainable: pdbg
data: {generator: random_mdp}
metric: {name: mspbe, goal: minimize}
method: auto
budget: {passes: 3000}
passes: 50
seed: 0
parameters:
  sigma_theta: {min: 1e-2, max: 100.0, log: true}
  sigma_omega: {min: 1e-3, max: 1.0, log: true}
