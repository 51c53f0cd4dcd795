# The learning rate and PPO's main settings for steering differential evolution on BBOB.
name: rl_de
trainable: rl_de
data: {suite: bbob, difficulty: difficult}
metric: {name: log_cost, goal: minimize}  # return is near its ceiling for any policy
method: auto
budget: {passes: 56}
parameters:
  lr: {min: 3e-3, max: 2e-2, log: true}
  gamma: {min: 0.5, max: 0.95}
  gae_lambda: {min: 0.7, max: 1}
  n_step: {values: [3, 5, 10]}
  epochs: {values: [1, 2]}
