# PPO's main settings on CartPole. For another environment: --set data.env=Pendulum-v1
name: ppo
trainable: ppo
data: {env: CartPole-v1}
# Most settings reach CartPole's ceiling in the end, so the mean over passes rewards an early rise.
metric: {name: return, goal: maximize, summary: mean}
method: auto
budget: {passes: 80}
parameters:
  lr: {min: 3e-4, max: 5e-3, log: true}
  clip: {min: 0.1, max: 0.3}
  epochs: {min: 3, max: 8}
  gamma: {values: [0.95, 0.98, 0.99]}
  entropy_weight: {min: 1e-4, max: 1e-2, log: true, or_zero: true}
confirm: {top: 2, seeds: 4}
