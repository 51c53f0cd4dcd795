"""Scores the model in a folder that `tuner export --files` wrote."""

import sys
from pathlib import Path

import lightning as L
from train import Classifier, loaders

model = Classifier.load_from_checkpoint(Path(sys.argv[1], "checkpoints/best.ckpt"))
trainer = L.Trainer(logger=False, enable_progress_bar=False)
print(trainer.validate(model, loaders()[1], verbose=False)[0]["val_loss"])
