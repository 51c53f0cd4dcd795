name: sb3
program: train.py
command: ["${interpreter}", "${program}", "${args}", "--seed=${seed}"]
workdir: trial
resumable: true
metric: {name: eval/mean_reward, goal: maximize, summary: last, step: step}
trials: 12
parameters:
  lr: {min: 1e-5, max: 1e-2, log: true}
  n_steps: {values: [128, 256, 512]}
  timesteps: 8192
early_terminate: {type: hyperband, min_iter: 2048, eta: 2}
