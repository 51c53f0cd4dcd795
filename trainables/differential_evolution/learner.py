"""RLDE-AFL (Guo et al., arXiv:2503.18061): n-step PPO configures differential evolution."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from trainables import seeding
from trainables.differential_evolution.operators import CROSSOVERS, MUTATIONS
from trainables.differential_evolution.policy import Controller
from trainables.differential_evolution.populations import Populations, log_cost
from trainables.differential_evolution.problems import INSTANCES, Benchmark, Problem
from trainables.differential_evolution.rollouts import Rollouts, roll_out
from trainables.errors import Failed
from trainables.forks import saved_params
from trainables.learner import Metrics, Params, State
from trainables.ppo.agent import Agent, Rollout
from trainables.ppo.environments import ByMember
from trainables.stacked import Generators, PerMember, StackedCohort

_NETWORKS = ("extractor", "actor", "critic")
_SHAPES = ("population", "dimension", "budget")
_OPERATORS = [*(f"mutation/{name}" for name in MUTATIONS), *(f"crossover/{n}" for n in CROSSOVERS)]


class ControlledEvolution(StackedCohort):
    """A pass is `rounds` runs of every training function, and then the validation runs.

    One reward for a whole population is a noisy signal, and the policy wanders. So the result is
    the policy of the pass that validated best, and the scores reported are that policy's.
    """

    def __init__(self, members: Sequence[Params], data: Benchmark, seed: int, device: str) -> None:
        super().__init__(members, data, seed, device)
        shared = self.params.shared
        if shared("budget") < 2 * shared("population"):
            raise Failed(
                f"budget is {shared('budget')}, and one generation needs twice the population, "
                f"{2 * shared('population')}."
            )
        if data.is_noisy and len(members) > 1:
            raise Failed("COCO has one stream of noise, so trials on bbob-noisy cannot be stacked.")
        policy = self.stack(lambda: Controller(shared("hidden")))
        generators = self.generators("ppo")
        self.agent = Agent(policy, self.params, generators, self.divergence, networks=_NETWORKS)
        self.kept: PerMember[State | None] = PerMember([None] * len(members))
        """The scores and the policy of each member's best pass."""
        self._rngs = PerMember(seeding.numpy_generator(seed, "train") for _ in members)

    def start(self) -> list[Metrics]:
        return self.report([own.scores for own in self._validate()])

    def step(self) -> list[Metrics]:
        shared, count, ends = self.params.shared, len(self.members), []
        chosen = np.zeros((count, len(_OPERATORS)), int)
        for batches in zip(*map(self._batches, self._rngs), strict=True):
            runs = Populations(
                [problem for batch in batches for problem in batch],
                self.data.upperbound,
                shared("population"),
                shared("budget"),
                self._rngs,
                log_reward=shared("reward") == "log",
            )
            own = ByMember(runs, count)
            while runs.live.any():
                rollout = self.agent.collect(own, shared("n_step"))
                self.agent.update(rollout)
                if self.divergence.all_diverged:
                    return self.report()
                chosen += _operator_counts(rollout)
            ends.append([own.split(runs.returns), own.split(runs.best)])
        returns, costs = np.concatenate(ends, axis=2)

        validations, best = self._validate(), []
        for at, (scores, _) in enumerate(validations):
            kept = self.kept[at]
            if kept is None or scores["log_cost"] < kept["scores"]["log_cost"]:
                kept = self.kept[at] = {"scores": scores, "policy": self.agent.policy.state(at)}
            best.append(kept["scores"])
        return self.report(
            best,
            [{"latest_log_cost": own.scores["log_cost"], **own.timings} for own in validations],
            self.agent.diagnostics(),
            dict(zip(_OPERATORS, chosen.T, strict=True)),
            {
                "train/return": returns.mean(1),
                "train/cost": costs.mean(1),
                "train/log_cost": log_cost(costs).mean(1),
            },
        )

    def _batches(self, rng: np.random.Generator) -> Iterator[list[Problem]]:
        """Each round's functions in a new order, on new instances. A batch has one dimension."""
        shared, instances = self.params.shared, INSTANCES["train"]
        rounds = np.tile(self.data.functions["train"], (shared("rounds"), 1))
        for dimension in self.data.dimensions(shared("dimension")):
            functions = rng.permuted(rounds, axis=1).ravel()
            drawn = rng.integers(instances.start, instances.stop, len(functions)).tolist()
            problems = [
                Problem(function, dimension, instance)
                for function, instance in zip(functions.tolist(), drawn, strict=True)
            ]
            for start in range(0, len(problems), shared("runs_together")):
                yield problems[start : start + shared("runs_together")]

    def _validate(self) -> list[Rollouts]:
        params = {name: self.params.shared(name) for name in (*_SHAPES, "validation_runs")}
        return self._roll_out("validation", range(len(self.members)), params)

    def test(self, position: int) -> Metrics:
        scores = self._score_kept("test", position)
        self.divergence.require_finite(position)
        return scores

    def _score_kept(self, split: str, position: int) -> Metrics:
        policy = self.agent.policy
        latest = [policy.state(at) for at in range(len(policy))]
        policy.load([self.weights(position)["policy"]] * len(policy))
        (found,) = self._roll_out(split, [position], self.members[position])
        policy.load(latest)
        return found.scores

    def _roll_out(self, split: str, members: Sequence[int], params: Params) -> list[Rollouts]:
        """Actions are sampled, as in training, but from the same random numbers every time."""
        generators = Generators.seeded(self.seed, split, len(members))
        return roll_out(
            lambda seen, playing: self.agent.act(seen, members, generators.only(playing)),
            self.data,
            split,
            params,
            [seeding.numpy_generator(self.seed, split) for _ in members],
        )

    def weights(self, position: int) -> State:
        kept = self.kept[position]
        return {"policy": kept["policy"] if kept else self.agent.policy.state(position)}

    def state(self, position: int) -> dict[str, Any]:
        rng = self._rngs[position].bit_generator.state
        return {**super().state(position), "rng": rng, "params": dict(self.members[position])}

    def load(self, states: Sequence[State]) -> None:
        super().load(states)
        for at, (state, params) in enumerate(zip(states, self.members, strict=True)):
            self._rngs[at].bit_generator.state = state["rng"]
            if (kept := self.kept[at]) and saved_params(state, params) != params:
                # Scores depend on the budget and the population, among others.
                self.kept[at] = {**kept, "scores": self._score_kept("validation", at)}


def _operator_counts(rollout: Rollout) -> list[list[int]]:
    """How often each member has chosen each of `_OPERATORS`."""
    chosen = rollout.actions[..., :2].cpu().numpy().astype(int) + np.array([0, len(MUTATIONS)])
    return [
        np.bincount(own[live].ravel(), minlength=len(_OPERATORS)).tolist()
        for own, live in zip(chosen, rollout.shares.cpu().numpy() > 0, strict=True)
    ]
