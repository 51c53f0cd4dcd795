"""PPO learns to edit each query's prompt, after TEMPERA (Zhang et al., arXiv:2211.11890)."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from trainables import deep
from trainables.errors import Failed
from trainables.learner import Learner, Metrics, Params, State
from trainables.ppo.agent import Agent
from trainables.prompt_editing.environment import Episodes, Rules
from trainables.prompt_editing.policies import HEADS, MlpEditor, Shape, TransformerEditor
from trainables.prompt_editing.prompts import Prompts
from trainables.prompt_editing.task import Task

_EVALUATED_TOGETHER = 256


def rules_for(params: Params, task: Task) -> Rules:
    slots, pool, available = params["exemplars"], params["pool_size"], len(task.rows["pool"])
    if not slots <= pool <= available:
        raise Failed(
            f"pool_size is {pool}, and must lie between exemplars, {slots}, "
            f"and data.pool, {available}."
        )
    transformer = params["policy"] == "transformer"
    if transformer and params["width"] % HEADS:
        raise Failed(f"width is {params['width']}; the transformer needs a multiple of {HEADS}.")
    return Rules(
        slots=slots,
        pool=pool,
        templates=min(params["template_count"], len(task.templates)),
        word_sets=min(params["word_sets"], len(task.words)),
        steps=params["edits"],
        reward_scale=params["reward_scale"],
        previews=transformer,
    )


def classification(guesses: NDArray[Any], labels: NDArray[Any], positive: int) -> dict[str, float]:
    """Accuracy, and the counts and F1 = 2tp / (2tp + fp + fn) of one class against the rest."""
    claimed, true = guesses == positive, labels == positive
    tp, fp, fn = (int(rows.sum()) for rows in (claimed & true, claimed & ~true, ~claimed & true))
    f1 = 2 * tp / max(1, 2 * tp + fp + fn)
    return {"accuracy": float((guesses == labels).mean()), "tp": tp, "fp": fp, "fn": fn, "f1": f1}


class PromptEditing(Learner):
    """A pass is `updates` updates on random training queries, then greedy edits on validation."""

    def __init__(self, params: Params, data: Task, seed: int, device: str) -> None:
        super().__init__(params, data, seed, device)
        self.rules = rules = rules_for(params, data)
        self.prompts = Prompts(data, device)
        probe = Episodes(self.prompts, rules, np.array(data.rows["train"][:1]))
        size = probe.vectors.shape[1]
        flags = probe.observe().shape[1] - rules.vectors * size
        shape = Shape(rules.vectors, size, flags, len(rules.edits().words))
        editor = TransformerEditor if params["policy"] == "transformer" else MlpEditor
        with deep.seeded(seed):
            policy = editor(shape, params["width"], params["hidden"])
        self.agent = Agent(policy, params, seed, device, standardized=rules.vectors * size)

    def start(self) -> Metrics:
        return self._evaluate("validation")

    def step(self) -> Metrics:
        train, reached = self.data.rows["train"], []
        for _ in range(self.params["updates"]):
            generator = deep.generator(self.seed, f"queries {self.agent.updates}")
            size = (self.params["episodes"],)
            queries = torch.randint(train.start, train.stop, size, generator=generator).numpy()
            episodes = Episodes(self.prompts, self.rules, queries)
            self.agent.update(self.agent.collect(episodes, self.rules.steps))
            reached.append(episodes.scores)
        trained = {"train/score": float(np.mean(reached)), **self.agent.diagnostics()}
        return {**self._evaluate("validation"), **trained}

    def test(self) -> Metrics:
        return self._evaluate("test")

    def _evaluate(self, split: str) -> Metrics:
        rows, batches = self.data.rows[split], []
        for start in range(0, len(rows), _EVALUATED_TOGETHER):
            queries = np.array(rows[start : start + _EVALUATED_TOGETHER])
            episodes = Episodes(self.prompts, self.rules, queries)
            original = episodes.probabilities.argmax(1)
            while episodes.live.any():
                episodes.step(self.agent.act(episodes.observe()))
            batches.append((original, episodes.probabilities.argmax(1), episodes.scores))
        original, edited, scores = map(np.concatenate, zip(*batches, strict=True))
        labels = self.data.labels[rows]
        return {
            "score": float(scores.mean()),
            "original_accuracy": float((original == labels).mean()),
            **classification(edited, labels, self.data.positive),
        }

    def weights(self) -> State:
        return self.agent.weights()

    def state(self) -> State:
        return self.agent.state()

    def load(self, state: State) -> None:
        self.agent.load(state)
