"""RLDE-AFL (Guo et al., arXiv:2503.18061): n-step PPO configures differential evolution."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from torch import nn

from trainables import deep
from trainables.differential_evolution.operators import CROSSOVERS, MUTATIONS, Array
from trainables.differential_evolution.policy import Controller
from trainables.differential_evolution.populations import Populations, log_cost
from trainables.differential_evolution.problems import INSTANCES, Benchmark, Problem
from trainables.differential_evolution.rollouts import Rollouts, roll_out
from trainables.errors import Failed
from trainables.forks import saved_params
from trainables.learner import Learner, Metrics, Params, State
from trainables.ppo.agent import Agent

_NETWORKS = ("extractor", "actor", "critic")


class ControlledEvolution(Learner):
    """A pass is `rounds` runs of every training function, and then the validation runs.

    One reward for a whole population is a noisy signal, and the policy wanders. So the result is
    the policy of the pass that validated best, and the scores reported are that policy's.
    """

    def __init__(self, params: Params, data: Benchmark, seed: int, device: str) -> None:
        super().__init__(params, data, seed, device)
        if params["budget"] < 2 * params["population"]:
            raise Failed(
                f"budget is {params['budget']}, and one generation needs twice the population, "
                f"{2 * params['population']}."
            )
        with deep.seeded(seed):
            policy = Controller(params["hidden"])
        rates = {name: params[f"lr_{name}"] or params["lr"] for name in _NETWORKS}
        self.agent = Agent(policy, params, seed, device, rates=rates)
        self.kept: State | None = None
        self.rng = np.random.default_rng(deep.generator(seed, "train").initial_seed())

    def start(self) -> Metrics:
        return self._roll_out("validation").scores

    def step(self) -> Metrics:
        params, ends = self.params, []
        chosen: Counter[str] = Counter()
        for problems in self._batches():
            runs = Populations(
                problems,
                self.data.upperbound,
                params["population"],
                params["budget"],
                self.rng,
                log_reward=params["reward"] == "log",
            )
            while runs.live.any():
                rollout = self.agent.collect(runs, params["n_step"])
                self.agent.update(rollout)
                chosen.update(_operator_counts(rollout.actions.cpu().numpy()))
            ends.append([runs.returns, runs.best])
        returns, costs = np.hstack(ends)
        validation = self._roll_out("validation")
        if self.kept is None or validation.scores["log_cost"] < self.kept["scores"]["log_cost"]:
            self.kept = {"scores": validation.scores, **deep.snapshot(self._policy())}
        return {
            **self.kept["scores"],
            "latest_log_cost": validation.scores["log_cost"],
            **validation.timings,
            **self.agent.diagnostics(),
            **chosen,
            "train/return": float(returns.mean()),
            "train/cost": float(costs.mean()),
            "train/log_cost": float(log_cost(costs).mean()),
        }

    def _batches(self) -> Iterator[list[Problem]]:
        """Each round's functions in a new order, on new instances. A batch has one dimension."""
        params, train, instances = self.params, self.data.functions["train"], INSTANCES["train"]
        for dimension in self.data.dimensions(params["dimension"]):
            functions = self.rng.permuted(np.tile(train, (params["rounds"], 1)), axis=1).ravel()
            drawn = self.rng.integers(instances.start, instances.stop, len(functions)).tolist()
            problems = [
                Problem(function, dimension, instance)
                for function, instance in zip(functions.tolist(), drawn, strict=True)
            ]
            for start in range(0, len(problems), params["runs_together"]):
                yield problems[start : start + params["runs_together"]]

    def test(self) -> Metrics:
        return self._score_kept("test")

    def _score_kept(self, split: str) -> Metrics:
        latest = deep.snapshot(self._policy())
        deep.restore(self._policy(), self.kept or latest)
        scores = self._roll_out(split).scores
        deep.restore(self._policy(), latest)
        return scores

    def _policy(self) -> dict[str, nn.Module]:
        return {"policy": self.agent.policy}

    def _roll_out(self, split: str) -> Rollouts:
        """Actions are sampled, as in training, but from the same random numbers every time."""
        generator = deep.generator(self.seed, split)
        rng = np.random.default_rng(generator.initial_seed())
        return roll_out(
            lambda seen: self.agent.act(seen, generator), self.data, split, self.params, rng
        )

    def weights(self) -> State:
        return {"policy": (self.kept or deep.snapshot(self._policy()))["policy"]}

    def state(self) -> State:
        return {
            "agent": self.agent.state(),
            "rng": self.rng.bit_generator.state,
            "kept": self.kept,
            "params": dict(self.params),
        }

    def load(self, state: State) -> None:
        self.agent.load(state["agent"])
        self.rng.bit_generator.state = state["rng"]
        self.kept = state["kept"]
        if self.kept and saved_params(state, self.params) != self.params:
            # Scores depend on the budget and the population, among others.
            self.kept = {**self.kept, "scores": self._score_kept("validation")}


def _operator_counts(actions: Array) -> dict[str, int]:
    return {
        f"{kind}/{name}": int((actions[..., column] == position).sum())
        for column, (kind, names) in enumerate([("mutation", MUTATIONS), ("crossover", CROSSOVERS)])
        for position, name in enumerate(names)
    }
