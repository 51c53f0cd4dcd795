"""Dueling double Q-learning with Retrace. A pass is `updates_per_pass` updates."""

import copy
import math
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from trainables import deep
from trainables.costly_features.classifiers import hpc_answers
from trainables.costly_features.datasets import Dataset
from trainables.costly_features.environment import Environment
from trainables.costly_features.experience import Players, Pool
from trainables.costly_features.retrace import retrace
from trainables.costly_features.schedule import Schedule, exploration
from trainables.forks import saved_params
from trainables.learner import Learner, Metrics, Params, State

_PRETRAINING_CHECK = 100


class DuelingNetwork(nn.Module):
    """Q = V + A − mean(A), over three ReLU layers."""

    def __init__(self, inputs: int, width: int, actions: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(size, width) for size in (inputs, width, width))
        self.value = nn.Linear(width, 1)
        self.advantage = nn.Linear(width, actions)

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x).relu_()
        advantage: Tensor = self.advantage(x)
        value: Tensor = self.value(x)
        return advantage + (value - advantage.mean(1, keepdim=True))


class CostlyFeatures(Learner):
    def __init__(self, params: Params, data: Dataset, seed: int, device: str) -> None:
        super().__init__(params, data, seed, device)
        splits = (data.train, data.validation, data.test)
        answers = hpc_answers(data) if params["hpc"] else [None] * 3
        self.training, self.validation, self.testing = (
            Environment(data, split, hpc, params["lambda"], device)
            for split, hpc in zip(splits, answers, strict=True)
        )
        with deep.seeded(seed):
            network = DuelingNetwork(2 * len(data.costs), params["width"], self.training.actions)
        self.online = network.to(device)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.kept = copy.deepcopy(self.target)
        self.optimizer = deep.adam(self.online, params["lr"])
        self.players = Players(params["environments"], self.training).to(device)
        self.pool = Pool(params["pool_episodes"], self.training).to(device)
        self.schedule = Schedule(params["lr"])
        self.kept_scores: dict[str, float] = {}

    def start(self) -> Metrics:
        scores = self.validation.evaluate(self.online)
        return {**scores, "current_return": scores["return"]}

    def step(self) -> Metrics:
        params, schedule = self.params, self.schedule
        # A generator for each pass leaves none to save, so a run can move between devices.
        generator = deep.generator(self.seed, f"pass {schedule.passes}", self.device)
        if schedule.passes == 0 and params["pretrain"]:
            self._pretrain(generator)
        while not self.pool.full:
            self.players.step(self.online, 1.0, self.pool, generator)

        self.optimizer.param_groups[0]["lr"] = schedule.lr
        losses = []
        for update in range(params["updates_per_pass"]):
            epsilon, eta = exploration(
                params, schedule.passes * params["updates_per_pass"] + update
            )
            losses.append(self._update(eta, generator))
            self.players.step(self.online, epsilon, self.pool, generator)
        loss = torch.stack(losses).mean()
        deep.check_finite("the loss or the weights", loss, *self.online.parameters())

        scores = self.validation.evaluate(self.online)
        diagnostics = {f"current_{name}": scores[name] for name in ("return", "accuracy", "cost")}
        diagnostics |= {"loss": loss.item(), "learning_rate": schedule.lr, "epsilon": epsilon}
        if params["schedule"] == "plateau":
            diagnostics["train_return"] = self.training.evaluate(self.online)["return"]
        if schedule.record(params, scores["return"], diagnostics.get("train_return", 0.0)):
            self.kept.load_state_dict(self.online.state_dict())
            self.kept_scores = scores
        return {**self.kept_scores, **diagnostics, "done": schedule.exhausted(params)}

    def _update(self, eta: float, generator: torch.Generator) -> Tensor:
        steps = self.pool.sample(self.params["batch_steps"], generator)
        states = self.training.observe(steps.rows, steps.bought)
        q = self.online(states)
        targets = retrace(
            steps,
            rewards=self.training.rewards(steps.rows, steps.bought, steps.actions),
            legal=self.training.legal(steps.rows, steps.bought),
            online_q=q.detach(),
            target_q=self.target(states),
            eta=eta,
            kappa=self.params["kappa"],
        )
        loss = mse_loss(q.gather(1, steps.actions[:, None])[:, 0], targets)
        deep.descend(self.optimizer, loss, self.params["max_norm"])
        with torch.no_grad():
            for slow, fast in zip(self.target.parameters(), self.online.parameters(), strict=True):
                slow.lerp_(fast, self.params["rho"])
        return loss.detach()

    def _pretrain(self, generator: torch.Generator) -> None:
        """Fit the actions that end an episode, whose values are known, on random states."""
        params, environment = self.params, self.training
        size = params["pretrain_rows"]
        draw: dict[str, Any] = {"generator": generator, "device": self.device}

        def batch(shares: int) -> tuple[Tensor, Tensor]:
            rows = torch.randint(environment.rows, (size,), **draw)
            shown = (
                torch.rand(size, environment.features, **draw) < torch.rand(shares, 1, **draw) ** 3
            )
            bought = shown * environment.available[rows]
            return environment.observe(rows, bought), environment.ending_rewards(rows, bought)

        def loss(states: Tensor, rewards: Tensor) -> Tensor:
            return mse_loss(self.online(states)[:, : environment.endings], rewards)

        optimizer = deep.adam(self.online, params["pretrain_lr"])
        # A share for each row, or the check might see almost no features and stop at once.
        check, previous = batch(size), math.inf
        for step in range(1, params["pretrain_steps"] + 1):
            shares = size if params["pretrain_reveal"] == "row" else 1
            deep.descend(optimizer, loss(*batch(shares)), params["max_norm"])
            if step % _PRETRAINING_CHECK == 0:
                checked = loss(*check).item()
                if not checked < previous:
                    break
                previous = checked
        self.target.load_state_dict(self.online.state_dict())

    def _parts(self) -> dict[str, Any]:
        names = ("online", "target", "kept", "optimizer", "players", "pool")
        return {name: getattr(self, name) for name in names}

    def state(self) -> State:
        progress = {"schedule": asdict(self.schedule), "kept_scores": self.kept_scores}
        return {**deep.snapshot(self._parts()), **progress, "params": dict(self.params)}

    def load(self, state: State) -> None:
        deep.restore(self._parts(), state)
        self.schedule = Schedule.restore(state["schedule"], self.params)
        self.kept_scores = state["kept_scores"]
        if self.kept_scores and saved_params(state, self.params)["lambda"] != self.params["lambda"]:
            self.kept_scores = self.validation.evaluate(self.kept)
            self.schedule.judge_afresh(self.kept_scores["return"])

    def weights(self) -> State:
        about = ("mean", "std", "costs", "feature_names", "class_names")
        return {
            **deep.snapshot({"network": self.kept}),
            **{name: np.array(getattr(self.data, name)) for name in about},
        }

    def test(self) -> Metrics:
        return self.testing.evaluate(self.kept)
