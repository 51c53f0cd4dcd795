name: rllib
trainable: train.py:train
resources: {cpu: 2}    # one for each of its env runners
resumable: true
metric: {name: return, goal: maximize, summary: last, step: timesteps}
trials: 12
parameters:
  lr: {min: 1e-5, max: 1e-2, log: true}
  entropy_coeff: {min: 0.0, max: 0.02}
  env_runners: 2
  timesteps: 16000
early_terminate: {type: hyperband, min_iter: 4000, eta: 2}
