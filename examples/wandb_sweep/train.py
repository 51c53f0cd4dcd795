"""Gradient descent on x², written for a W&B sweep."""

import wandb

wandb.init(project="descent", config={"lr": 0.1, "epochs": 5})

x = 1.0
for epoch in range(wandb.config.epochs):
    x -= wandb.config.lr * 2 * x
    wandb.log({"epoch": epoch, "loss": x**2})
