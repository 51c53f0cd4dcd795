_target_: digits.Classifier
optimizer: {_target_: torch.optim.Adam, _partial_: true, lr: 0.001}
layers:
  - {_target_: torch.nn.Linear, in_features: 64, out_features: 10}
