"""REINFORCE against a greedy baseline network. A pass is `instances_per_pass` instances."""

import copy
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainables import deep
from trainables.learner import Learner, Metrics, Params, State
from trainables.scheduling.graphs import Graphs, as_graphs, makespan
from trainables.scheduling.instances import Dataset, Instances, generate
from trainables.scheduling.optimum import MOST_JOBS, optimum
from trainables.scheduling.policy import Encoding, Policy

# Numbers in the edge embeddings of the instances that are decoded together without a gradient.
_BLOCK_NUMBERS = 2**18


class Reinforce(Learner):
    data: Dataset

    def __init__(self, params: Params, data: Dataset, seed: int, device: str) -> None:
        super().__init__(params, data, seed, device)
        with deep.seeded(seed):
            self.policy = Policy(params).to(device)
            copied = params["baseline_start"] == "copy"
            self.baseline = (copy.deepcopy(self.policy) if copied else Policy(params)).to(device)
        self.optimizer = deep.adam(self.policy, params["lr"])
        batch_numbers = params["batch_size"] * sum(data.test.size) ** 2 * params["width"]
        self.block = params["batch_size"] * max(1, _BLOCK_NUMBERS // batch_numbers)
        self.passes = 0
        self.baseline_costs = self._greedy_costs(self.baseline, data.validation)

    def start(self) -> Metrics:
        return self._scores(self._greedy_costs(self.policy, self.data.validation))

    def step(self) -> Metrics:
        # A generator for each pass leaves none to save, so a run can move between devices.
        generator = deep.generator(self.seed, f"pass {self.passes}", self.device)
        began = time.perf_counter()
        sampled, greedy, train_loss = self._train(generator)
        trained = time.perf_counter()
        costs, loss = self._validate(generator)
        self.passes += 1

        to_beat = self.baseline_costs.mean().item()
        replaced = costs.mean().item() + self.params["tol"] < to_beat
        if replaced:
            self.baseline.load_state_dict(self.policy.state_dict())
            self.baseline_costs = costs
        unit = self.data.unit
        return {
            **self._scores(costs),
            "baseline_makespan": to_beat * unit,
            "train_makespan": sampled * unit,
            "train_baseline_makespan": greedy * unit,
            "loss": loss,
            "train_loss": train_loss,
            "baseline_replaced": int(replaced),
            "train_seconds": trained - began,
            "validation_seconds": time.perf_counter() - trained,
        }

    def _train(self, generator: torch.Generator) -> list[float]:
        """The mean makespans of the policy and of the baseline, and the mean loss."""
        self.policy.train()
        size, records = self.params["batch_size"], []
        for block in self._training_blocks():
            # The baseline is frozen for the pass, so it can decode many batches at once.
            to_beat = _greedy(self.baseline, block)
            for at in range(0, len(block), size):
                graphs, baseline = block[at : at + size], to_beat[at : at + size]
                costs, losses = self._sample(
                    graphs, self.policy.encode(graphs), baseline, generator
                )
                deep.descend(self.optimizer, losses.mean(), self.params["max_norm"])
                records.append(torch.stack([costs, baseline, losses.detach()]))
        means = torch.cat(records, 1).mean(1)
        deep.check_finite("the loss or the weights", means, *self.policy.state_dict().values())
        return means.tolist()

    @torch.no_grad()
    def _validate(self, generator: torch.Generator) -> tuple[Tensor, float]:
        """The policy's greedy makespans, and its loss on sampled schedules."""
        self.policy.eval()
        costs, losses = [], []
        to_beat = torch.split(self.baseline_costs, self.block)
        for graphs, baseline in zip(self._blocks(self.data.validation), to_beat, strict=True):
            encoding = self.policy.encode(graphs)
            costs.append(makespan(graphs, self.policy.decode(graphs, encoding).schedules))
            losses.append(self._sample(graphs, encoding, baseline, generator)[1])
        loss = torch.cat(losses).mean()
        deep.check_finite("the policy's probabilities", loss)
        return torch.cat(costs), loss.item()

    def _sample(
        self, graphs: Graphs, encoding: Encoding, baseline: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """For each instance, a sampled makespan C and the loss (C − C_baseline) Σₜ log π(aₜ)."""
        rollout = self.policy.decode(graphs, encoding, generator)
        costs = makespan(graphs, rollout.schedules)
        return costs, (costs - baseline) * self.policy.log_probability(encoding, rollout)

    def _training_blocks(self) -> Iterator[Graphs]:
        params, given = self.params, self.data.train
        turn = self.passes if params["fresh_instances"] else 0
        # The 1 keeps this stream apart from the data's, whose seed may be the same number.
        rng = np.random.default_rng([self.seed % 2**64, turn, 1])
        for at in range(0, params["instances_per_pass"], self.block):
            count = min(self.block, params["instances_per_pass"] - at)
            if given is None:
                instances = generate(count, *self.data.test.size, rng)
            else:
                instances = given[rng.integers(len(given), size=count)]
            yield as_graphs(instances, self.data.unit, params["encoder"], rng, self.device)

    def _blocks(self, instances: Instances) -> Iterator[Graphs]:
        rng = np.random.default_rng(0)
        for at in range(0, len(instances), self.block):
            block = instances[at : at + self.block]
            yield as_graphs(block, self.data.unit, self.params["encoder"], rng, self.device)

    def _greedy_costs(self, network: Policy, instances: Instances) -> Tensor:
        return torch.cat([_greedy(network, graphs) for graphs in self._blocks(instances)])

    def _scores(self, costs: Tensor) -> dict[str, float]:
        mean = costs.mean().item() * self.data.unit
        return {"makespan": mean, "return": -mean}

    def _parts(self) -> dict[str, Any]:
        return {"policy": self.policy, "baseline": self.baseline, "optimizer": self.optimizer}

    def state(self) -> State:
        return {**deep.snapshot(self._parts()), "passes": self.passes}

    def load(self, state: State) -> None:
        deep.restore(self._parts(), state)
        self.passes = state["passes"]
        self.baseline_costs = self._greedy_costs(self.baseline, self.data.validation)

    def weights(self) -> State:
        return {**deep.snapshot({"policy": self.policy}), "unit": self.data.unit}

    def test(self) -> Metrics:
        scores = self._scores(self._greedy_costs(self.policy, self.data.test))
        if self.data.test.size[0] <= MOST_JOBS:
            best = float(optimum(self.data.test).mean())
            scores |= {"optimum": best, "gap": scores["makespan"] / best - 1 if best else 0.0}
        return scores


@torch.no_grad()
def _greedy(network: Policy, graphs: Graphs) -> Tensor:
    network.eval()
    return makespan(graphs, network.decode(graphs, network.encode(graphs)).schedules)
