"""Copies of one model, whose weights are the rows of one matrix."""

import copy
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from trainables.forks import size_mismatch
from trainables.learner import State
from trainables.stacked.parts import Part, Positions, index_of, load_into, saved_copy

Model = TypeVar("Model", bound=nn.Module)


class Stack(Part, Generic[Model]):
    """`count` copies of `model` that run in one call. Inputs and outputs gain a member axis first.

    Any model runs through `torch.func.vmap`. One whose `takes_members` is true handles the member
    axis by itself, as the classes in `layers` do, which costs less for each call.
    """

    def __init__(self, model: Model, count: int, device: str = "cpu") -> None:
        self.model = model = copy.deepcopy(model).to(device)
        """What each call runs, with the members' weights in place of its own."""
        trained = {name: p.detach() for name, p in model.named_parameters() if p.requires_grad}
        self._shapes = {name: weight.shape for name, weight in trained.items()}
        self._sizes = [weight.numel() for weight in trained.values()]
        self.columns = {
            name: slice(end - size, end)
            for name, size, end in zip(trained, self._sizes, accumulate(self._sizes), strict=True)
        }
        """The columns of `weights` that hold each trained parameter."""
        row = torch.cat([weight.flatten() for weight in trained.values()])
        self.weights = row.repeat(count, 1).requires_grad_()
        self.buffers = {
            name: buffer.expand(count, *buffer.shape).clone()
            for name, buffer in model.named_buffers()
        }
        self._owners = {}
        for name in [*trained, *self.buffers]:
            path, _, attribute = name.rpartition(".")
            self._owners[name] = vars(model.get_submodule(path)), attribute
        self._views = self.split(self.weights.detach())

    def __len__(self) -> int:
        return self.weights.shape[0]

    def __call__(self, *inputs: Any, positions: Positions = None) -> Any:
        """Run every member, or those at `positions`, each on its own row of every input."""
        index = index_of(positions)
        if positions is not None and len(positions) < len(self):
            weights = self.split(self.weights[index])
        else:
            weights = self.split(self.weights) if torch.is_grad_enabled() else self._views
        buffers = {name: buffer[index] for name, buffer in self.buffers.items()}
        outputs = self._run(weights | buffers, inputs)
        if isinstance(index, list):  # The model has then updated copies of its buffers.
            for name, buffer in buffers.items():
                self.buffers[name][index] = buffer
        return outputs

    def train(self, mode: bool = True) -> None:
        """Put every member in training mode, as `nn.Module.train` does."""
        self.model.train(mode)

    def eval(self) -> None:
        self.train(False)

    def _run(self, tensors: dict[str, Tensor], inputs: tuple[Any, ...]) -> Any:
        if not getattr(self.model, "takes_members", False):
            return vmap(functional_call, (None, 0, 0))(self.model, tensors, inputs)
        # A plain attribute hides the parameter of its name, at less cost than `functional_call`.
        for name, (attributes, attribute) in self._owners.items():
            attributes[attribute] = tensors[name]
        return self.model(*inputs)

    def split(self, rows: Tensor) -> dict[str, Tensor]:
        """Views of `rows`, which are laid out as `weights`, in the shapes of the parameters."""
        pieces = zip(self._shapes.items(), rows.split_with_sizes(self._sizes, 1), strict=True)
        return {name: piece.view(-1, *shape) for (name, shape), piece in pieces}

    def columns_of(self, module: str) -> slice:
        """The columns of `weights` that hold a submodule's parameters. "" is the whole model."""
        prefix = module and f"{module}."
        own = [part for name, part in self.columns.items() if f"{name}.".startswith(prefix)]
        return slice(own[0].start, own[-1].stop)

    @torch.no_grad()
    def copy_from(self, other: "Stack[Model]", positions: Positions = None) -> None:
        """Give these members the weights and buffers that they have in `other`."""
        if positions is None or len(positions):
            index = index_of(positions)
            self.weights[index] = other.weights[index]
            for name, buffer in self.buffers.items():
                buffer[index] = other.buffers[name][index]

    def keep(self, positions: Sequence[int]) -> None:
        self.weights = self.weights.detach()[list(positions)].requires_grad_()
        self.buffers = {name: buffer[list(positions)] for name, buffer in self.buffers.items()}
        self._views = self.split(self.weights.detach())

    def state(self, position: int) -> dict[str, Tensor]:
        """One member's `state_dict`, which the plain model loads."""
        own = {name: tensor[position] for name, tensor in (self._views | self.buffers).items()}
        return {
            name: saved_copy(own.get(owner, fixed))
            for name, (owner, fixed) in self._state_entries().items()
        }

    def load(self, states: Sequence[State]) -> None:
        names = self._state_entries().keys()
        for state in states:
            if unmatched := state.keys() ^ names:
                raise size_mismatch(min(unmatched))
        for name, tensor in (self._views | self.buffers).items():
            if name in names:
                load_into(tensor, [state[name] for state in states], name)

    def _state_entries(self) -> dict[str, tuple[str, Tensor]]:
        """The model's `state_dict`, with the first name of each tensor, as tied ones have two."""
        entries, first_names = self.model.state_dict(keep_vars=True), dict[int, str]()
        return {
            name: (first_names.setdefault(id(tensor), name), tensor)
            for name, tensor in entries.items()
        }
