"""What the PyTorch learners share: seeding without global state, and the divergence check."""

import copy
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables.errors import Diverged
from trainables.forks import misfit


def _stream_seed(seed: int, stream: str) -> int:
    return int(np.random.SeedSequence([seed % 2**64, *stream.encode()]).generate_state(1)[0])


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Build networks in here, on the CPU: their weights then depend on `seed` alone."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_stream_seed(seed, "weights"))
        yield


def generator(seed: int, stream: str, device: str = "cpu") -> torch.Generator:
    """Random numbers for one purpose, independent of the other streams of the same seed."""
    return torch.Generator(device).manual_seed(_stream_seed(seed, stream))


def check_finite(what: str, *tensors: Tensor) -> None:
    """Raise `Diverged` unless every number is finite. It waits for a GPU, so call it sparingly."""
    # Zero times a number is NaN unless it is finite, and `isfinite` takes four passes to say so.
    if math.isnan(torch.cat([tensor.detach().flatten() for tensor in tensors]).mul_(0).sum()):
        raise Diverged(f"{what} became NaN or infinite")


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, max_norm: float | None = None) -> None:
    """One step down `loss`, with the gradient's norm clipped to `max_norm` if that is given."""
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    if max_norm:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        nn.utils.clip_grad_norm_(weights, max_norm, foreach=True)
    optimizer.step()


def adam(network: nn.Module, lr: float, **options: Any) -> torch.optim.Adam:
    """Adam as one kernel: on small networks the default's loop costs as much as the gradient."""
    return torch.optim.Adam(network.parameters(), lr, fused=True, **options)


def snapshot(parts: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the state of each named network, optimizer or generator."""
    return {
        name: part.get_state()
        if isinstance(part, torch.Generator)
        else copy.deepcopy(part.state_dict())
        for name, part in parts.items()
    }


def restore(parts: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    """Put a `snapshot` back into the parts of the same names.

    An optimizer gets its moments back and keeps its own settings, which a fork may have changed.
    """
    for name, part in parts.items():
        if isinstance(part, torch.Generator):
            part.set_state(saved[name])
            continue
        state = copy.deepcopy(saved[name])
        if isinstance(part, torch.optim.Optimizer):
            state["param_groups"] = part.state_dict()["param_groups"]
        elif _shapes(state) != _shapes(part.state_dict()):
            raise misfit(name)
        part.load_state_dict(state)


def _shapes(tensors: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}
