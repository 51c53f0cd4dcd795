"""Each member's means of PPO's losses, gradients and rewards, over a pass."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainables.learner import Metrics
from trainables.stacked import Part, Stack


class Diagnostics(Part):
    """Collects what `Agent` sees in a pass, until `take` averages it for each member."""

    def __init__(self, policy: Stack[Any], networks: Sequence[str]) -> None:
        self._policy = policy
        self._networks = {name or "policy": policy.columns_of(name) for name in networks or [""]}
        # A parameter of the policy itself counts as a layer, as does each module without children.
        layers = dict.fromkeys(name.rpartition(".")[0] or name for name in policy.columns)
        self._layers = {name: policy.columns_of(name) for name in layers}
        self._forget()

    def keep(self, positions: Sequence[int]) -> None:
        """Members leave between passes, when nothing is held."""
        self._forget()

    def _forget(self) -> None:
        self._seen: dict[tuple[str, ...], list[tuple[list[int], Tensor]]] = defaultdict(list)
        self._largest_rewards: dict[int, float] = defaultdict(lambda: -np.inf)
        self._last_values: dict[int, tuple[Tensor, Tensor]] = {}

    def _add(self, members: Sequence[int], counted: Sequence[bool], **named: Tensor) -> None:
        """Each tensor has a value for each of `members`, of which only the `counted` are taken."""
        # The row −1 collects those that do not count.
        rows = [at if counts else -1 for at, counts in zip(members, counted, strict=True)]
        self._seen[tuple(named)].append((rows, torch.stack(list(named.values()), 1)))

    def on_rollout(
        self, rewards: NDArray[Any], live: NDArray[np.bool_], values: Tensor, shares: Tensor
    ) -> None:
        """`rewards` and `live` are steps × members × environments."""
        sizes = live.sum((0, 2))
        means = np.sum(rewards, (0, 2), float, where=live) / sizes.clip(min=1)
        self._add(range(len(sizes)), sizes > 0, **{"train/mean_reward": torch.from_numpy(means)})
        largest = np.max(rewards, (0, 2), initial=-np.inf, where=live)
        for at in np.flatnonzero(sizes).tolist():
            self._largest_rewards[at] = max(self._largest_rewards[at], float(largest[at]))
            self._last_values[at] = values, shares

    def on_step(
        self,
        members: Sequence[int],
        watched: Sequence[bool],
        rows: Mapping[str, Tensor],
        shares: Tensor,
        gradients: Tensor,
        limits: Tensor,
    ) -> None:
        means = (torch.stack(list(rows.values())) * shares).sum(2)
        seen = dict(zip(rows, means, strict=True))
        for name, columns in self._layers.items():
            seen[f"grad_layer/{name}"] = torch.linalg.vector_norm(gradients[:, columns], dim=1)
        for name, columns in self._networks.items():
            seen[f"grad/{name}"] = norms = torch.linalg.vector_norm(gradients[:, columns], dim=1)
            seen[f"grad_clipped/{name}"] = norms.minimum(limits)
        self._add(members, watched, **seen)

    def on_update(self, rates: Mapping[str, Tensor], updated: Sequence[bool]) -> None:
        named = {f"learnrate/{name or 'policy'}": rate for name, rate in rates.items()}
        self._add(range(len(updated)), updated, **named)

    def take(self) -> list[Metrics]:
        """Each member's diagnostics since the last call."""
        found: list[dict[str, Any]] = [{} for _ in range(len(self._policy))]
        for names, records in self._seen.items():
            owners = np.concatenate([rows for rows, _ in records])
            table = torch.cat([values for _, values in records]).double().cpu()
            for at, own in enumerate(found):
                own |= zip(
                    names, table[torch.from_numpy(owners == at)].mean(0).tolist(), strict=True
                )
        for at, (values, shares) in self._last_values.items():
            found[at]["train/values"] = values[at][shares[at] > 0].cpu().numpy()
            found[at]["train/largest_reward"] = self._largest_rewards[at]
        self._forget()
        return [*found]
