name: sb3
program: train.py
command: ["${interpreter}", "${program}", "${args}", "--seed=${seed}"]
metric: {name: rollout/ep_rew_mean, goal: maximize}
trials: 12
parameters:
  lr: {min: 1e-5, max: 1e-2, log: true}
  timesteps: 20480
early_terminate: {type: hyperband, min_iter: 20, eta: 2}
