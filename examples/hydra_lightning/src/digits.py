"""A classifier of scikit-learn's digits, and its data."""

import lightning
import torch
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset


class Digits(lightning.LightningDataModule):
    def __init__(self, batch_size):
        super().__init__()
        images, labels = map(torch.tensor, load_digits(return_X_y=True))
        self.images, self.labels, self.batch_size = images.float() / 16, labels, batch_size

    def train_dataloader(self):
        rows = TensorDataset(self.images[:1400], self.labels[:1400])
        return DataLoader(rows, self.batch_size, shuffle=True)

    def val_dataloader(self):
        return DataLoader(TensorDataset(self.images[1400:], self.labels[1400:]), 400)


class Classifier(lightning.LightningModule):
    def __init__(self, layers, optimizer):
        super().__init__()
        self.net, self.make_optimizer = torch.nn.Sequential(*layers), optimizer

    def training_step(self, batch):
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])

    def validation_step(self, batch):
        self.log("val/acc", (self.net(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return self.make_optimizer(self.parameters())
