"""The decision problem, for many rows at once.

Actions are numbered: the classes, then the high-performance classifier (HPC) if there is one,
then the features. A state is a row and the mask of the features bought so far.
Arrays may have any leading axes, such as the member of a cohort and the step.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from trainables.costly_features.datasets import Dataset, Labels, Split

_EVALUATED_AT_ONCE = 16_384


class Environment:
    def __init__(self, data: Dataset, split: Split, hpc: Labels | None, device: str) -> None:
        self.classes = len(data.class_names)
        self.values = torch.tensor(np.nan_to_num(split.features), device=device)
        self.available = torch.tensor(~np.isnan(split.features), device=device).float()
        self.costs = torch.tensor(data.costs, dtype=torch.float32, device=device)
        right = split.labels[:, None] == np.arange(self.classes)
        if hpc is not None:
            right = np.column_stack([right, hpc == split.labels])
        self.right = torch.tensor(right, device=device).float()
        self.rows, self.features = self.values.shape
        self.endings = right.shape[1]
        """Actions below this number end the episode."""
        self.actions = self.endings + self.features
        self._action_costs = torch.cat([self.costs.new_zeros(self.endings), self.costs])

    def observe(self, rows: Tensor, bought: Tensor) -> Tensor:
        """[x ⊙ m, m], where the mask m holds zeros and ones."""
        return torch.cat([embedding(rows, self.values) * bought, bought], -1)

    def legal(self, rows: Tensor, bought: Tensor) -> Tensor:
        """One for each action that may be taken, zero for bought and missing features."""
        for_sale = embedding(rows, self.available) - bought
        return pad(for_sale, (self.endings, 0), value=1.0)

    def outcome(self, rows: Tensor, bought: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each action is a wrong answer, and what it costs."""
        answer = actions.clamp(max=self.endings - 1)
        error = (1 - self.right[rows, answer]) * (actions < self.endings)
        cost = self._action_costs[actions]
        if self.endings > self.classes:
            cost = torch.where(actions == self.classes, self._cost_of_rest(rows, bought), cost)
        return error, cost

    def rewards(
        self, rows: Tensor, bought: Tensor, actions: Tensor, price: Tensor | float
    ) -> Tensor:
        error, cost = self.outcome(rows, bought, actions)
        return -(error + price * cost)

    def ending_rewards(self, rows: Tensor, bought: Tensor, price: Tensor | float) -> Tensor:
        """The reward of every action that ends the episode."""
        rewards = self.right[rows] - 1
        rewards[..., self.classes :] -= (price * self._cost_of_rest(rows, bought))[..., None]
        return rewards

    def after(self, bought: Tensor, actions: Tensor) -> Tensor:
        """The masks after these actions."""
        padded = pad(bought, (self.endings, 0))
        return padded.scatter_(-1, actions[..., None], 1.0)[..., self.endings :]

    @torch.inference_mode()
    def evaluate(self, network: Callable[[Tensor], Tensor], price: float) -> dict[str, float]:
        """Play one greedy episode on every row."""
        totals = torch.zeros(4, dtype=torch.float64, device=self.values.device)
        for rows in torch.split(torch.arange(self.rows, device=totals.device), _EVALUATED_AT_ONCE):
            bought = self.values.new_zeros(len(rows), self.features)
            while len(rows):
                q = network(self.observe(rows, bought))
                actions = greedy(q, self.legal(rows, bought))
                error, cost = self.outcome(rows, bought, actions)
                asked = (actions >= self.classes) & (actions < self.endings)
                totals += torch.stack([error, cost, torch.ones_like(cost), asked]).double().sum(1)
                going = actions >= self.endings
                rows, bought = rows[going], self.after(bought, actions)[going]
        errors, spent, length, hpc_share = (totals / self.rows).tolist()
        return {
            "return": -(errors + price * spent),
            "accuracy": 1 - errors,
            "cost": spent,
            "episode_length": length,
            "hpc_share": hpc_share,
        }

    def _cost_of_rest(self, rows: Tensor, bought: Tensor) -> Tensor:
        return (embedding(rows, self.available) - bought) @ self.costs


def greedy(q: Tensor, legal: Tensor) -> Tensor:
    """The best legal action. It is legal even if `q` is not finite, so every episode ends."""
    return (q.nan_to_num(0.0, 1e30, -1e30) + (legal - 1) * 1e35).max(-1).indices
