# One configuration of PPO for several environments, scored at the end on one that it never saw.
name: ppo_environments
trainable: ppo
tasks:                      # `scale` gives the returns that count as the scores 0 and 1
  cart_pole: {data: {env: CartPole-v1}, scale: [20, 500]}
  acrobot: {data: {env: Acrobot-v1}, scale: [-500, -80]}
  pendulum: {data: {env: Pendulum-v1}, scale: [-1400, -150], holdout: true}
across_tasks: mean
metric: {name: return, goal: maximize, summary: mean}
method: auto
trials: 8
passes: 3
confirm: {top: 1, seeds: 3}  # a quick look; a paper needs more trials, passes and seeds
parameters:
  lr: {min: 1e-4, max: 1e-2, log: true}
  clip: {min: 0.1, max: 0.3}
  epochs: {min: 3, max: 8}
  gamma: {values: [0.95, 0.98, 0.99]}
