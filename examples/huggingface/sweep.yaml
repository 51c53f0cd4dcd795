name: huggingface
program: train.py
command: ["${interpreter}", "${program}", "${args}", "--seed=${seed}"]
workdir: trial
resumable: true
metric: {name: eval/loss, goal: minimize, summary: best, step: step}
trials: 12
parameters:
  lr: {min: 1e-4, max: 3e-2, log: true}
  weight_decay: {min: 0.0, max: 0.3}
  max_steps: 600
early_terminate: {type: hyperband, min_iter: 100, eta: 2}
