"""A digit classifier with Lightning. The script logs to TensorBoard and can be restarted."""

import argparse
from pathlib import Path

import lightning as L
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Classifier(L.LightningModule):
    def __init__(self, lr, hidden):
        super().__init__()
        self.save_hyperparameters()
        self.layers = nn.Sequential(nn.Linear(64, hidden), nn.ReLU(), nn.Linear(hidden, 10))

    def loss(self, batch):
        images, labels = batch
        return nn.functional.cross_entropy(self.layers(images), labels)

    def training_step(self, batch):
        return self.loss(batch)

    def validation_step(self, batch):
        self.log("val_loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.lr)


def loaders():
    images, labels = load_digits(return_X_y=True)
    digits = TensorDataset(torch.tensor(images / 16).float(), torch.tensor(labels))
    train, validation = TensorDataset(*digits[:1400]), TensorDataset(*digits[1400:])
    return DataLoader(train, 16, shuffle=True), DataLoader(validation, 512)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--hidden", type=int, default=64)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    L.seed_everything(args.seed)

    best = ModelCheckpoint(
        "checkpoints", "best-{val_loss:.6f}", monitor="val_loss", enable_version_counter=False
    )
    last = ModelCheckpoint("checkpoints", "last", enable_version_counter=False)
    trainer = L.Trainer(max_epochs=args.epochs, callbacks=[best, last], enable_progress_bar=False)
    saved = Path("checkpoints/last.ckpt")
    model = Classifier(args.lr, args.hidden)
    trainer.fit(model, *loaders(), ckpt_path=saved if saved.exists() else None)


if __name__ == "__main__":
    main()
