# GTD2's two step sizes, on a random MDP with 201 features.
name: gtd2
trainable: gtd2
data: {generator: random_mdp}
metric: {name: mspbe, goal: minimize}
method: auto
budget: {passes: 1500}
passes: 50
seed: 0
parameters:
  sigma_theta: {min: 1e-6, max: 1e-1, log: true}
  sigma_omega: {min: 1e-6, max: 1e-1, log: true}
