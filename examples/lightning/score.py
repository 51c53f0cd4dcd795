"""Scores the model in a folder that `tuner export --files` wrote."""

import sys
from pathlib import Path

import lightning as L
from train import Classifier, loaders

# Lightning forgets its best checkpoint if a run goes on in another folder, so there may be several.
saved = Path(sys.argv[1]).glob("checkpoints/best-*.ckpt")
best = min(saved, key=lambda path: float(path.stem.split("=")[1]))
model = Classifier.load_from_checkpoint(best)
trainer = L.Trainer(logger=False, enable_progress_bar=False)
print(trainer.validate(model, loaders()[1], verbose=False)[0]["val_loss"])
