# @package _global_
defaults:
  - _self_
  - model: mlp
  - logger: csv
  - hydra: default
  - hparams_search: null

task_name: train
seed: 1
paths:
  log_dir: logs
  output_dir: ${hydra:runtime.output_dir}
data:
  _target_: digits.Digits
  batch_size: 64
trainer:
  _target_: lightning.Trainer
  default_root_dir: ${paths.output_dir}
  accelerator: cpu
  max_epochs: 10
