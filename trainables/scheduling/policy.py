"""A gated graph encoder and an attention decoder.

The instances are the last axis. The other axes are short, and a CPU attends over them five to ten
times faster this way than with batched matrix products. The decoder has no weights, so it takes the
instances of all members of a cohort as one batch.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from trainables.learner import Params
from trainables.scheduling.graphs import FEATURES, Graphs
from trainables.scheduling.layers import BatchNormReLU, Projection, project
from trainables.stacked import Generators

_LOGIT_LIMIT = 10.0


class _GatedConvolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.a = Projection(width, width)
        self.bcuw = Projection(width, 4 * width)
        self.edge_norm = BatchNormReLU(width)
        self.node_norm = BatchNormReLU(width)

    def forward(
        self,
        h: Tensor,
        e: Tensor,
        no_edge: Tensor,
        degrees: Tensor,
        factors: tuple[Tensor, Tensor] | None,
    ) -> tuple[Tensor, Tensor]:
        """`h` is members × features × i × instances, and `e` has the axis j after i.

        `no_edge` is −∞ where j is not a neighbour of i, and otherwise 0. `factors` are a weight
        and a few features that it projects to `e`, if there are such. They make A e cheaper.
        """
        b, c, u, w = self.bcuw(h).chunk(4, 1)
        # eᵢⱼ ← eᵢⱼ + ReLU(BN(A eᵢⱼ + B hⱼ + C hᵢ))
        c = c + self.a.bias[..., None, None]
        a, edges = (self.a.weight @ factors[0], factors[1]) if factors else (self.a.weight, e)
        e = e + self.edge_norm(project(a, edges, b.unsqueeze(2) + c.unsqueeze(3)))
        # hᵢ ← hᵢ + ReLU(BN(U hᵢ + mean over neighbours j of σ(eᵢⱼ) ⊙ W hⱼ))
        gathered = ((e + no_edge).sigmoid_() * w.unsqueeze(2)).sum(3)
        return h + self.node_norm(u + gathered / degrees), e


class Encoding(NamedTuple):
    """What the decoder needs of the nodes: nodes × heads × features of a head × instances."""

    anchors: Tensor
    """A node's part of the query as the first node or open machine, with the graph's part."""
    lasts: Tensor
    """Its part as the last node. In both, one more row stands for the empty schedule."""
    keys: Tensor
    values: Tensor
    pointers: Tensor


class Rollout(NamedTuple):
    schedules: Tensor
    """Instances × steps × (node, open machine's node)."""
    masks: Tensor
    """Steps × nodes × instances: what was allowed."""


class Policy(nn.Module):
    takes_members = True

    def __init__(self, params: Params) -> None:
        super().__init__()
        width, self.heads = params["width"], params["heads"]
        # Rounded up so that a sweep may pair any width with any number of heads.
        inner = math.ceil(width / self.heads) * self.heads
        self.machine_aware = params["encoder"] == "machine_aware"
        node_features, edge_features = FEATURES[params["encoder"]]
        self.node_input = Projection(node_features, width)
        self.edge_input = Projection(edge_features, width)
        self.layers = nn.ModuleList(_GatedConvolution(width) for _ in range(params["layers"]))
        self.start = nn.Parameter(torch.empty(2, width).uniform_(-1, 1))
        self.graph_query = Projection(width, inner, bias=False)
        self.context_query = Projection(2 * width, inner, bias=False)
        self.glimpse = Projection(width, 2 * inner, bias=False)
        self.output = Projection(inner, width, bias=False)
        self.pointer = Projection(width, width, bias=False)

    def forward(self, graphs: Graphs) -> Encoding:
        """Encode the graphs for every member. One member's instances follow another's."""
        h = self.node_input(_instances_last(graphs.nodes.movedim(-1, 1))[None])
        # A last feature of 1 lets the bias be a column of the weight.
        edges = _instances_last(nn.functional.pad(graphs.edges, (0, 1), value=1.0).movedim(-1, 1))
        weight = torch.cat([self.edge_input.weight, self.edge_input.bias[..., None]], -1)
        factors = weight, edges[None]
        e = project(*factors)
        adjacent = _instances_last(graphs.adjacent)
        no_edge, degrees = torch.where(adjacent > 0, 0.0, -math.inf), adjacent.sum(1)
        for depth, layer in enumerate(self.layers):
            h, e = layer(h, e, no_edge, degrees, None if depth else factors)
        starts, weights = self.start.unbind(-2), self.context_query.weight.chunk(2, -1)
        anchors, lasts = (
            project(weight, torch.cat([h, start[..., None, None].expand_as(h[:, :, :1])], 2))
            for start, weight in zip(starts, weights, strict=True)
        )
        anchors = anchors + self.graph_query(h.mean(2, keepdim=True))
        keys, values = self.glimpse(h).chunk(2, 1)
        keys = keys / math.sqrt(keys.shape[1] / self.heads)
        # (W g)·k = g·(Wᵀ k): the output projection is applied to the keys once, not at every step.
        pointers = project(self.output.weight.mT @ self.pointer.weight / math.sqrt(h.shape[1]), h)
        return Encoding(*map(self._by_head, (anchors, lasts, keys, values, pointers)))

    def decode(
        self, graphs: Graphs, encoding: Encoding, generators: Generators | None = None
    ) -> Rollout:
        """Schedules sampled with `generators`, or greedy ones without. They are always feasible."""
        chosen, masks = self._choose(graphs, encoding, generators)
        # Stacked outside inference mode, so that autograd can use them.
        return Rollout(torch.stack(chosen, 1), torch.stack(masks))

    @torch.inference_mode()
    def _choose(
        self, graphs: Graphs, encoding: Encoding, generators: Generators | None
    ) -> tuple[list[Tensor], list[Tensor]]:
        (count, nodes, _), device = graphs.nodes.shape, graphs.nodes.device
        jobs = graphs.eligible.shape[1]
        eligible = graphs.eligible.permute(1, 2, 0).contiguous()
        unvisited = torch.ones(nodes, count, dtype=torch.bool, device=device)
        mask = unvisited & (torch.arange(nodes, device=device) >= jobs)[:, None]
        anchor = node = machine = torch.full((count, 1), nodes, device=device)
        chosen, masks = [], []
        for step in range(nodes):
            logits = self._logits(encoding, anchor, node, mask[None])[0].nan_to_num()
            if generators is not None:
                # The largest logit after adding Gumbel noise is a sample from the softmax.
                uniform = generators.draw(torch.rand, nodes, count // len(generators))
                uniform = uniform.transpose(0, 1).flatten(1).to(device)
                logits -= uniform.clamp_(min=1e-20).log_().neg_().log_()
            node = logits.masked_fill_(~mask, -math.inf).max(0).indices[:, None]
            machine = torch.where(node >= jobs, node, machine)
            anchor = machine if self.machine_aware or step == 0 else anchor
            chosen.append(torch.cat([node, machine], 1))
            masks.append(mask)
            unvisited.scatter_(0, node.T, False)
            mask = _allowed(eligible, unvisited, machine[:, 0] - jobs)
        return chosen, masks

    def log_probability(self, encoding: Encoding, rollout: Rollout) -> Tensor:
        """Σₜ log π(aₜ) for each instance.

        A query depends only on the choices before it, so all steps are scored in one go and the
        gradient does not have to go through the decoding loop.
        """
        order, machine = rollout.schedules.unbind(2)
        anchor = machine if self.machine_aware else order[:, :1].expand_as(order)
        anchor, last = (
            nn.functional.pad(nodes[:, :-1], (1, 0), value=order.shape[1])
            for nodes in (anchor, order)
        )
        logits = self._logits(encoding, anchor, last, rollout.masks)
        steps = logits.masked_fill(~rollout.masks, -math.inf).log_softmax(1)
        return steps.gather(1, order.T[:, None]).sum((0, 1))

    def _logits(self, encoding: Encoding, anchor: Tensor, last: Tensor, masks: Tensor) -> Tensor:
        """Steps × nodes × instances, not yet masked."""
        query = _at_nodes(encoding.anchors, anchor) + _at_nodes(encoding.lasts, last)
        scores = (query[:, None] * encoding.keys).sum(3, keepdim=True)
        attention = (scores + torch.where(masks, 0.0, -math.inf)[:, :, None, None]).softmax(1)
        glimpse = (attention * encoding.values).sum(1, keepdim=True)
        return _LOGIT_LIMIT * (glimpse * encoding.pointers).sum((2, 3)).tanh()

    def _by_head(self, x: Tensor) -> Tensor:
        """Members × features × nodes × instances, in the layout of an `Encoding`."""
        members, _, nodes, count = x.shape
        return x.permute(2, 1, 0, 3).contiguous().view(nodes, self.heads, -1, members * count)


def _instances_last(x: Tensor) -> Tensor:
    return x.movedim(0, -1).contiguous()


def _at_nodes(table: Tensor, chosen: Tensor) -> Tensor:
    """The entries of the nodes in `chosen`, which is instances × steps, with the steps first."""
    return table.gather(0, chosen.T.contiguous()[:, None, None].expand(-1, *table.shape[1:]))


def _allowed(eligible: Tensor, unvisited: Tensor, open_machine: Tensor) -> Tensor:
    """Waiting jobs that the open machine may run, and other machines unless that strands a job."""
    jobs = len(eligible)
    waiting, unopened = unvisited[:jobs], unvisited[jobs:]
    fits = eligible.gather(1, open_machine.expand(jobs, 1, -1))[:, 0]
    stranded = waiting & ~(eligible & unopened).any(1)
    return torch.cat([waiting & fits, unopened & ~stranded.any(0)])
