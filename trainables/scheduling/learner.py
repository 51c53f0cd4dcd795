"""REINFORCE against a greedy baseline network. A pass is `instances_per_pass` instances."""

import time
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from trainables import seeding
from trainables.errors import Failed
from trainables.learner import Metrics, Params, State
from trainables.scheduling.graphs import Graphs, as_graphs, makespan
from trainables.scheduling.instances import Dataset, Floats, Instances, generate
from trainables.scheduling.optimum import MAX_EXACT_JOBS, optimum
from trainables.scheduling.policy import Encoding, Policy
from trainables.stacked import Adam, Generators, PerMember, Stack, StackedCohort
from trainables.stacked.parts import Positions

_BLOCK_NUMBERS = 2**18
"""Greedy schedules are made in blocks of instances whose edge embeddings have about this size."""


class Reinforce(StackedCohort):
    """All members see the same instances. Costs and losses are members × instances."""

    data: Dataset

    def __init__(self, members: Sequence[Params], data: Dataset, seed: int, device: str) -> None:
        super().__init__(members, data, seed, device)
        shared, count = self.params.shared, len(members)
        shape = {name: shared(name) for name in ("encoder", "width", "layers", "heads")}
        with seeding.seeded(seed):
            policy = Policy(shape)
            baseline = policy if shared("baseline_start") == "copy" else Policy(shape)
        self.policy, self.baseline = Stack(policy, count, device), Stack(baseline, count, device)
        self.optimizer = Adam(self.policy)
        self.passes = PerMember([0] * count)
        batch_numbers = shared("batch_size") * sum(data.test.size) ** 2 * shared("width")
        self.block = shared("batch_size") * max(1, _BLOCK_NUMBERS // batch_numbers)
        self._baseline_costs = PerMember(self._greedy_costs(self.baseline, data.validation))

    def start(self) -> list[Metrics]:
        return self.report(self._scores(self._greedy_costs(self.policy, self.data.validation)))

    def step(self) -> list[Metrics]:
        # Each pass has new generators, so a checkpoint need not hold any.
        generators = self.generators(f"pass {self.passes[0]}")
        began = time.perf_counter()
        sampled, greedy, train_loss = self._train(generators)
        trained = time.perf_counter()
        costs, loss = self._validate(generators)
        self.passes[:] = [done + 1 for done in self.passes]

        to_beat = _means(torch.stack(self._baseline_costs))
        replaced = _means(costs) + self.params.each("tol") < to_beat
        self.baseline.copy_from(self.policy, np.flatnonzero(replaced).tolist())
        for at in np.flatnonzero(replaced):
            self._baseline_costs[at] = costs[at]
        unit, count = self.data.unit, len(self.members)
        return self.report(
            self._scores(costs),
            {
                "baseline_makespan": to_beat * unit,
                "train_makespan": sampled * unit,
                "train_baseline_makespan": greedy * unit,
                "loss": loss,
                "train_loss": train_loss,
                "baseline_replaced": replaced.astype(int),
                "train_seconds": [(trained - began) / count] * count,
                "validation_seconds": [(time.perf_counter() - trained) / count] * count,
            },
        )

    def _train(self, generators: Generators) -> Floats:
        """The mean makespans of the policy and of the baseline, and the mean loss."""
        self.policy.train()
        params, size, records = self.params, self.params.shared("batch_size"), []
        for block in self._training_blocks():
            # The baseline is frozen for the pass, so it can decode many batches at once.
            to_beat = _greedy(self.baseline, block)
            for at in range(0, len(block), size):
                baseline = to_beat[:, at : at + size]
                graphs, encoding = _encode(self.policy, block[at : at + size])
                costs, losses = self._sample(graphs, encoding, baseline, generators)
                self.optimizer.descend(losses.mean(1), params["lr"], max_norm=params["max_norm"])
                records.append(torch.stack([costs, baseline, losses.detach()], 1))
        seen = torch.cat(records, 2)
        self.divergence.check(
            "the loss or the weights", seen, self.policy.weights, *self.policy.buffers.values()
        )
        return _means(seen).T

    @torch.no_grad()
    def _validate(self, generators: Generators) -> tuple[Tensor, Floats]:
        """The policy's greedy makespans, and its loss on sampled schedules."""
        self.policy.eval()
        costs, losses = [], []
        to_beat = torch.split(torch.stack(self._baseline_costs), self.block, 1)
        for block, baseline in zip(self._blocks(self.data.validation), to_beat, strict=True):
            graphs, encoding = _encode(self.policy, block)
            schedules = self.policy.model.decode(graphs, encoding).schedules
            costs.append(makespan(graphs, schedules).view_as(baseline))
            losses.append(self._sample(graphs, encoding, baseline, generators)[1])
        self.divergence.check("the policy's probabilities", *losses)
        return torch.cat(costs, 1), _means(torch.cat(losses, 1))

    def _sample(
        self, graphs: Graphs, encoding: Encoding, baseline: Tensor, generators: Generators
    ) -> tuple[Tensor, Tensor]:
        """For each instance, a sampled makespan C and the loss (C − C_baseline) Σₜ log π(aₜ)."""
        decoder = self.policy.model
        rollout = decoder.decode(graphs, encoding, generators)
        costs = makespan(graphs, rollout.schedules).view_as(baseline)
        return costs, (costs - baseline) * decoder.log_probability(encoding, rollout).view_as(costs)

    def _training_blocks(self) -> Iterator[Graphs]:
        shared, given = self.params.shared, self.data.train
        turn = self.passes[0] if shared("fresh_instances") else 0
        # The 1 keeps this stream apart from the data's, whose seed may be the same number.
        rng = np.random.default_rng([self.seed % 2**64, turn, 1])
        for at in range(0, shared("instances_per_pass"), self.block):
            count = min(self.block, shared("instances_per_pass") - at)
            if given is None:
                instances = generate(count, *self.data.test.size, rng)
            else:
                instances = given[rng.integers(len(given), size=count)]
            yield as_graphs(instances, self.data.unit, shared("encoder"), rng, self.device)

    def _blocks(self, instances: Instances) -> Iterator[Graphs]:
        rng, encoder = np.random.default_rng(0), self.params.shared("encoder")
        for at in range(0, len(instances), self.block):
            block = instances[at : at + self.block]
            yield as_graphs(block, self.data.unit, encoder, rng, self.device)

    def _greedy_costs(
        self, networks: Stack[Policy], instances: Instances, positions: Positions = None
    ) -> Tensor:
        blocks = self._blocks(instances)
        return torch.cat([_greedy(networks, graphs, positions) for graphs in blocks], 1)

    def _scores(self, costs: Tensor) -> dict[str, Floats]:
        means = _means(costs) * self.data.unit
        return {"makespan": means, "return": -means}

    def load(self, states: Sequence[State]) -> None:
        super().load(states)
        if len(set(self.passes)) > 1:
            raise Failed("The members of a cohort must have been saved after the same pass.")
        self._baseline_costs[:] = self._greedy_costs(self.baseline, self.data.validation)

    def weights(self, position: int) -> State:
        return {"policy": self.policy.state(position), "unit": self.data.unit}

    def test(self, position: int) -> Metrics:
        costs = self._greedy_costs(self.policy, self.data.test, [position])
        scores = {name: values.item() for name, values in self._scores(costs).items()}
        if self.data.test.size[0] <= MAX_EXACT_JOBS:
            best = float(optimum(self.data.test).mean())
            scores |= {"optimum": best, "gap": scores["makespan"] / best - 1 if best else 0.0}
        return scores


def _encode(
    networks: Stack[Policy], graphs: Graphs, positions: Positions = None
) -> tuple[Graphs, Encoding]:
    """The graphs, repeated for one member after another, and what each member makes of them."""
    return graphs.repeated(len(positions or networks)), networks(graphs, positions=positions)


@torch.no_grad()
def _greedy(networks: Stack[Policy], graphs: Graphs, positions: Positions = None) -> Tensor:
    networks.eval()
    repeated, encoding = _encode(networks, graphs, positions)
    schedules = networks.model.decode(repeated, encoding).schedules
    return makespan(repeated, schedules).view(-1, len(graphs))


def _means(numbers: Tensor) -> Floats:
    return numbers.mean(-1).double().cpu().numpy()
