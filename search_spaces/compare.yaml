# SVRG, SAGA and GTD2 on the same data, each with its own tuned step sizes.
name: compare
trainable: [svrg, saga, gtd2]
data: {generator: random_mdp}
metric: {name: mspbe, goal: minimize}
method: qmc                 # spreads the budget evenly, so that no algorithm is tuned less
trials: 192
passes: 50
seed: 0
parameters:
  sigma_theta: {min: 1e-5, max: 3e-2, log: true}
  sigma_omega: {min: 1e-5, max: 3e-2, log: true}
  inner_loop_multiplier: {values: [1, 2]}    # only SVRG declares it
