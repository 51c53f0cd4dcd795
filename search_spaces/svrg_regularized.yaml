# SVRG's penalty on θ, with so few transitions that the exact solution overfits.
name: svrg_regularized
trainable: svrg
data: {generator: random_mdp, transitions: 5000, validation_transitions: 20000}
metric: {name: val_mspbe, goal: minimize}
method: auto
budget: {passes: 1000}
passes: 50
seed: 0
parameters:
  rho: {min: 1e-3, max: 10.0, log: true}
  # Small step sizes regularise too, so they are fixed.
  sigma_theta: 1e-3
  sigma_omega: 1e-3
