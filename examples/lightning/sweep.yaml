name: lightning
program: train.py
command: ["${interpreter}", "${program}", "${args}", "--seed=${seed}"]
workdir: trial
resumable: true
metric: {name: val_loss, goal: minimize, summary: best, step: epoch}
trials: 12
parameters:
  lr: {min: 1e-4, max: 1e-1, log: true}
  hidden: {values: [32, 64, 128]}
  epochs: 20
early_terminate: {type: hyperband, min_iter: 2, eta: 2}
