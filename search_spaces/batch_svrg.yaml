# The step sizes and batch schedule of SVRG with a growing batch, on a random MDP with 201 features.
name: batch_svrg
trainable: batch_svrg
data: {generator: random_mdp}
metric: {name: mspbe, goal: minimize}
method: auto
budget: {passes: 3000}
passes: 50
seed: 0
parameters:
  sigma_theta: {min: 1e-5, max: 1e-1, log: true}
  sigma_omega: {min: 1e-5, max: 1e-1, log: true}
  # Trials share a kernel call only if they agree on what follows, so list a few values.
  batch_svrg_init_ratio: {values: [0.1, 0.5]}
  batch_svrg_increment_ratio: {values: [1.1, 1.5]}
