# SCSG's step sizes and batch, on a random MDP with 201 features.
name: scsg
trainable: scsg
data: {generator: random_mdp}
metric: {name: mspbe, goal: minimize}
method: auto
budget: {passes: 2000}
passes: 50
seed: 0
parameters:
  sigma_theta: {min: 1e-5, max: 1e-1, log: true}
  sigma_omega: {min: 1e-5, max: 1e-1, log: true}
  # Trials share a kernel call only if they agree on what follows, so list a few values.
  scsg_batch_size_ratio: {values: [0.05, 0.1, 0.5]}
