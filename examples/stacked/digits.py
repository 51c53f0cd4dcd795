"""A classifier of scikit-learn's digits, whose trials train as one stacked model."""

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

from trainables.stacked import Adam, StackedCohort

X, Y = map(torch.tensor, load_digits(return_X_y=True))
X = X.float() / 16


class Digits(StackedCohort):
    def __init__(self, members, data, seed, device):
        super().__init__(members, data, seed, device)
        self.x, self.y = X.to(device), Y.to(device)
        self.model = self.stack(
            lambda: nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
        )
        self.optimizer = Adam(self.model)
        self.shuffling = self.generators("shuffling")

    def step(self):
        lr, decay = self.params["lr"], self.params["weight_decay"]  # a value for each member
        for rows in self.shuffling.draw(torch.randperm, 1200).split(32, dim=1):
            losses = cross_entropy(self.model(self.x[rows]).mT, self.y[rows], reduction="none")
            self.optimizer.descend(losses.mean(1), lr, weight_decay=decay)
        logits = self.model(self.x[1200:].expand(len(self.members), -1, -1))
        self.divergence.check("the logits", logits)
        return self.report({"accuracy": (logits.argmax(2) == self.y[1200:]).float().mean(1)})
