"""A PyTorch classifier on scikit-learn's digits. Each `yield` is one pass."""

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

images, labels = load_digits(return_X_y=True)
split = train_test_split(images.astype("float32") / 16, labels, random_state=0)


def fit(params, device):
    x, x_val, y, y_val = (torch.as_tensor(part, device=device) for part in split)
    layers = torch.nn.Linear(64, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10)
    model = torch.nn.Sequential(*layers).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=params["lr"], momentum=0.9)
    for _ in range(params["epochs"]):
        for batch in torch.randperm(len(x)).split(64):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
        with torch.no_grad():
            scores = model(x_val)
        yield {
            "val_loss": torch.nn.functional.cross_entropy(scores, y_val),
            "val_accuracy": (scores.argmax(1) == y_val).float().mean(),
        }
