"""PPO learns to edit each query's prompt, after TEMPERA (Zhang et al., arXiv:2211.11890)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from trainables import seeding
from trainables.errors import Failed
from trainables.learner import Metrics, Params, State
from trainables.ppo.agent import Agent
from trainables.ppo.environments import ByMember
from trainables.prompt_editing.environment import Episodes, Rules
from trainables.prompt_editing.policies import HEADS, MlpEditor, Shape, TransformerEditor
from trainables.prompt_editing.prompts import Prompts
from trainables.prompt_editing.task import Task
from trainables.stacked import StackedCohort

_EVALUATED_TOGETHER = 256


def rules_for(shared: Callable[[str], Any], task: Task) -> Rules:
    slots, pool, available = shared("exemplars"), shared("pool_size"), len(task.rows["pool"])
    if not slots <= pool <= available:
        raise Failed(
            f"pool_size is {pool}, and must lie between exemplars, {slots}, "
            f"and data.pool, {available}."
        )
    transformer = shared("policy") == "transformer"
    if transformer and shared("width") % HEADS:
        raise Failed(f"width is {shared('width')}; the transformer needs a multiple of {HEADS}.")
    return Rules(
        slots=slots,
        pool=pool,
        templates=min(shared("template_count"), len(task.templates)),
        word_sets=min(shared("word_sets"), len(task.words)),
        steps=shared("edits"),
        previews=transformer,
    )


def classification(guesses: NDArray[Any], labels: NDArray[Any], positive: int) -> dict[str, float]:
    """Accuracy, and the counts and F1 = 2tp / (2tp + fp + fn) of one class against the rest."""
    claimed, true = guesses == positive, labels == positive
    tp, fp, fn = (int(rows.sum()) for rows in (claimed & true, claimed & ~true, ~claimed & true))
    f1 = 2 * tp / max(1, 2 * tp + fp + fn)
    return {"accuracy": float((guesses == labels).mean()), "tp": tp, "fp": fp, "fn": fn, "f1": f1}


class PromptEditing(StackedCohort):
    """A pass is `updates` updates on random training queries, then greedy edits on validation."""

    def __init__(self, members: Sequence[Params], data: Task, seed: int, device: str) -> None:
        super().__init__(members, data, seed, device)
        shared = self.params.shared
        self.rules = rules = rules_for(shared, data)
        self.prompts = Prompts(data, device)
        probe = Episodes(self.prompts, rules, np.array(data.rows["train"][:1]))
        size = probe.vectors.shape[1]
        flags = probe.observe().shape[1] - rules.vectors * size
        shape = Shape(rules.vectors, size, flags, len(rules.edits().words))
        editor = TransformerEditor if shared("policy") == "transformer" else MlpEditor
        policy = self.stack(lambda: editor(shape, shared("width"), shared("hidden")))
        generators = self.generators("ppo")
        self.agent = Agent(policy, self.params, generators, self.divergence, rules.vectors * size)

    def start(self) -> list[Metrics]:
        return self.report(self._evaluate("validation", range(len(self.members))))

    def step(self) -> list[Metrics]:
        count, reached = len(self.members), []
        scales = np.repeat(self.params.each("reward_scale"), self.params.shared("episodes"))
        for _ in range(self.params.shared("updates")):
            queries = np.concatenate([self._queries(done) for done in self.agent.updates])
            episodes = Episodes(self.prompts, self.rules, queries, scales)
            self.agent.update(self.agent.collect(ByMember(episodes, count), self.rules.steps))
            if self.divergence.all_diverged:
                return self.report()
            reached.append(episodes.scores.reshape(count, -1))
        scores = self._evaluate("validation", range(count))
        trained = {"train/score": np.hstack(reached).mean(1)}
        return self.report(scores, trained, self.agent.diagnostics())

    def _queries(self, update: int) -> NDArray[np.int64]:
        train, size = self.data.rows["train"], (self.params.shared("episodes"),)
        generator = seeding.generator(self.seed, f"queries {update}")
        return torch.randint(train.start, train.stop, size, generator=generator).numpy()

    def test(self, position: int) -> Metrics:
        (scores,) = self._evaluate("test", [position])
        self.divergence.require_finite(position)
        return scores

    def _evaluate(self, split: str, members: Sequence[int]) -> list[Metrics]:
        rows, batches = self.data.rows[split], []
        for start in range(0, len(rows), _EVALUATED_TOGETHER):
            queries = np.tile(rows[start : start + _EVALUATED_TOGETHER], len(members))
            episodes = Episodes(self.prompts, self.rules, queries)
            original, own = episodes.probabilities.argmax(1), ByMember(episodes, len(members))
            while own.live.any():
                own.step(self.agent.act(own.observe(), members))
            edited = episodes.probabilities.argmax(1)
            batches.append([*map(own.split, (original, edited, episodes.scores))])
        labels = self.data.labels[rows]
        return [
            {
                "score": float(scores.mean()),
                "original_accuracy": float((original == labels).mean()),
                **classification(edited, labels, self.data.positive),
            }
            for original, edited, scores in zip(
                *map(np.hstack, zip(*batches, strict=True)), strict=True
            )
        ]

    def weights(self, position: int) -> State:
        return self.agent.weights(position)

    def state(self, position: int) -> dict[str, Any]:
        return self.agent.state(position)

    def load(self, states: Sequence[State]) -> None:
        self.agent.load(states)
