"""Dueling double Q-learning with Retrace. A pass is `updates_per_pass` updates."""

import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from trainables import seeding
from trainables.costly_features.classifiers import hpc_answers
from trainables.costly_features.datasets import Dataset
from trainables.costly_features.environment import Environment
from trainables.costly_features.experience import Players, Pool
from trainables.costly_features.retrace import retrace
from trainables.costly_features.schedule import Schedule, exploration
from trainables.forks import saved_params
from trainables.learner import Metrics, Params, State
from trainables.stacked import Adam, Generators, PerMember, Stack, StackedCohort
from trainables.stacked.layers import Linear, linear

_PRETRAINING_CHECK = 100
"""Steps between checks of the pretraining loss. A member stops when its loss no longer falls."""
_PRETRAINING_SETTINGS = ("lambda", "pretrain_lr", "max_norm")
"""All that pretraining reads of the parameters in which members may differ."""


class DuelingNetwork(nn.Module):
    """Q = V + A − mean(A), over three ReLU layers."""

    takes_members = True

    def __init__(self, inputs: int, width: int, actions: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Linear(size, width) for size in (inputs, width, width))
        self.value = Linear(width, 1)
        self.advantage = Linear(width, actions)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x).relu_()
        # Q is linear in both heads, so they are merged into one layer.
        value, advantage = self.value, self.advantage
        weight = advantage.weight + (value.weight - advantage.weight.mean(-2, keepdim=True))
        bias = advantage.bias + (value.bias - advantage.bias.mean(-1, keepdim=True))
        return linear(x, weight, bias)


class CostlyFeatures(StackedCohort):
    def __init__(self, members: Sequence[Params], data: Dataset, seed: int, device: str) -> None:
        super().__init__(members, data, seed, device)
        shared, count = self.params.shared, len(members)
        splits = (data.train, data.validation, data.test)
        answers = hpc_answers(data) if shared("hpc") else [None] * 3
        self.training, self.validation, self.testing = (
            Environment(data, split, hpc, device)
            for split, hpc in zip(splits, answers, strict=True)
        )
        sizes = 2 * len(data.costs), shared("width"), self.training.actions
        self.online, self.target, self.kept = (
            self.stack(lambda: DuelingNetwork(*sizes)) for _ in range(3)
        )
        """`kept` is the online network as it was when it validated best."""
        self.optimizer = Adam(self.online)
        self.players = Players(count, shared("environments"), self.training)
        self.pool = Pool(count, shared("pool_episodes"), self.training)
        self.kept_scores = PerMember[dict[str, float]]({} for _ in members)
        self._schedules = PerMember(Schedule(params["lr"]) for params in members)

    def start(self) -> list[Metrics]:
        scores = [self._evaluate(self.validation, self.online, at) for at in self._everyone]
        return self.report([{**own, "current_return": own["return"]} for own in scores])

    def step(self) -> list[Metrics]:
        schedules, updates = self._schedules, self.params.shared("updates_per_pass")
        # Each pass has new generators, so a checkpoint need not hold any.
        generators = Generators(seeding.generator(self.seed, f"pass {s.passes}") for s in schedules)
        if self.params.shared("pretrain"):
            new = [at for at in self._everyone if not schedules[at].passes]
            self._pretrain_distinct(new, generators)
        while filling := self.pool.not_full():
            self.players.step(self.pool, generators, filling)

        rates = self._tensor([schedule.lr for schedule in schedules])
        # Members × updates × (ε, η)
        randomness = [
            [exploration(params, schedule.passes * updates + update) for update in range(updates)]
            for params, schedule in zip(self.members, schedules, strict=True)
        ]
        losses = []
        for now in self._tensor(randomness).unbind(1):
            epsilon, eta = now.chunk(2, 1)
            losses.append(self._update(rates, eta, generators))
            self.players.step(self.pool, generators, self._everyone, self.online, epsilon)
        loss = torch.stack(losses, 1).mean(1)
        self.divergence.check("the loss or the weights", loss, self.online.weights)
        diagnostics = {"loss": loss, "epsilon": [own[-1][0] for own in randomness]}
        return self.report([self._validate(at) for at in self._everyone], diagnostics)

    def _update(self, rates: Tensor, eta: Tensor, generators: Generators) -> Tensor:
        params, environment = self.params, self.training
        steps = self.pool.sample(params.shared("batch_steps"), generators)
        states = environment.observe(steps.rows, steps.bought)
        q = self.online(states)
        with torch.no_grad():
            prices = params["lambda"][:, None]
            targets = retrace(
                steps,
                rewards=environment.rewards(steps.rows, steps.bought, steps.actions, prices),
                legal=environment.legal(steps.rows, steps.bought),
                online_q=q,
                target_q=self.target(states),
                eta=eta,
                kappa=params["kappa"][:, None],
            )
        errors = q.gather(2, steps.actions[..., None])[..., 0] - targets
        losses: Tensor = (errors.square() * steps.counted).sum(1) / steps.counted.sum(1)
        self.optimizer.descend(losses, rates, max_norm=params["max_norm"])
        with torch.no_grad():
            self.target.weights.lerp_(self.online.weights, params["rho"][:, None])
        return losses.detach()

    def _validate(self, at: int) -> Metrics:
        """Score a member's network, and let its schedule keep it, lower the rate or stop."""
        params, schedule = self.members[at], self._schedules[at]
        scores = self._evaluate(self.validation, self.online, at)
        diagnostics = {f"current_{name}": scores[name] for name in ("return", "accuracy", "cost")}
        diagnostics["learning_rate"] = schedule.lr
        if params["schedule"] == "plateau":
            diagnostics["train_return"] = self._evaluate(self.training, self.online, at)["return"]
        if schedule.record(params, scores["return"], diagnostics.get("train_return", 0.0)):
            self.kept.copy_from(self.online, [at])
            self.kept_scores[at] = scores
        return {**self.kept_scores[at], **diagnostics, "done": schedule.exhausted(params)}

    def _evaluate(
        self, environment: Environment, networks: Stack[DuelingNetwork], at: int
    ) -> dict[str, float]:
        """Members go one by one here, since their episodes end at different times."""

        def network(states: Tensor) -> Any:
            q = networks(states[None], positions=[at])
            self.divergence.check("the Q-values", q, positions=[at])
            return q[0]

        return environment.evaluate(network, self.members[at]["lambda"])

    def _pretrain_distinct(self, members: list[int], generators: Generators) -> None:
        """Pretrain one of each set of members with equal weights and settings, and copy it."""
        weights, kinds = self.online.weights.detach(), dict[tuple[Any, ...], list[int]]()
        for at in members:
            settings = (self.members[at][name] for name in _PRETRAINING_SETTINGS)
            kinds.setdefault((weights[at].cpu().numpy().tobytes(), *settings), []).append(at)
        if kinds:
            self._pretrain([first for first, *_ in kinds.values()], generators)
        for first, *others in kinds.values():
            for at in others:
                weights[at] = weights[first]
                generators[at].set_state(generators[first].get_state())
        self.target.copy_from(self.online, members)

    def _pretrain(self, members: list[int], generators: Generators) -> None:
        """Fit the actions that end an episode, whose values are known, on random states."""
        params, environment, optimizer = self.params, self.training, Adam(self.online)
        size = params.shared("pretrain_rows")

        def batch(members: list[int], shares: int) -> tuple[Tensor, Tensor]:
            draw = generators.select(members).draw
            rows = draw(torch.randint, environment.rows, (size,)).to(self.device)
            shown = draw(torch.rand, size, environment.features) < draw(torch.rand, shares, 1) ** 3
            bought = shown.to(self.device) * environment.available[rows]
            rewards = environment.ending_rewards(rows, bought, params["lambda"][members, None])
            return environment.observe(rows, bought), rewards

        def losses(members: list[int], states: Tensor, rewards: Tensor) -> Tensor:
            q: Tensor = self.online(states, positions=members)[..., : environment.endings]
            return (q - rewards).square().mean((1, 2))

        # A share for each row, or the check might see almost no features and stop at once.
        check, previous = batch(members, size), dict.fromkeys(members, math.inf)
        shares = size if params.shared("pretrain_reveal") == "row" else 1
        for step in range(1, params.shared("pretrain_steps") + 1):
            going = list(previous)
            optimizer.descend(
                losses(going, *batch(going, shares)),
                params["pretrain_lr"],
                max_norm=params["max_norm"],
                positions=going,
            )
            if step % _PRETRAINING_CHECK == 0:
                checked = dict(zip(members, losses(members, *check).tolist(), strict=True))
                previous = {at: checked[at] for at in going if checked[at] < previous[at]}
                if not previous:
                    break

    @property
    def _everyone(self) -> range:
        return range(len(self.members))

    def _tensor(self, numbers: Sequence[Any]) -> Tensor:
        return torch.tensor(numbers, dtype=torch.float64).to(self.device, torch.float32)

    def state(self, position: int) -> dict[str, Any]:
        schedule, params = asdict(self._schedules[position]), dict(self.members[position])
        return {**super().state(position), "schedule": schedule, "params": params}

    def load(self, states: Sequence[State]) -> None:
        super().load(states)
        for at, (state, params) in enumerate(zip(states, self.members, strict=True)):
            self._schedules[at] = Schedule.restore(state["schedule"], params)
            if self.kept_scores[at] and saved_params(state, params)["lambda"] != params["lambda"]:
                self.kept_scores[at] = self._evaluate(self.validation, self.kept, at)
                self._schedules[at].forget_returns(self.kept_scores[at]["return"])

    def weights(self, position: int) -> State:
        about = ("mean", "std", "costs", "feature_names", "class_names")
        return {
            "network": self.kept.state(position),
            **{name: np.array(getattr(self.data, name)) for name in about},
        }

    def test(self, position: int) -> Metrics:
        scores = self._evaluate(self.testing, self.kept, position)
        self.divergence.require_finite(position)
        return scores
