# The 30 pairs of step sizes in table A-1 of Peng's thesis (McGill, 2019).
name: svrg_grid
trainable: svrg
data: {generator: random_mdp}
metric: {name: mspbe, goal: minimize}
method: grid
passes: 50
seed: 0
parameters:
  sigma_omega: {values: [1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6]}
  sigma_theta: {values: [1e-2, 1e-3, 1e-4, 1e-5, 1e-6]}
