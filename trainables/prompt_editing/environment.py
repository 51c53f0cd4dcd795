"""Episodes that each edit the prompt of one query."""

from dataclasses import dataclass
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainables.ppo.environments import Outcome
from trainables.prompt_editing.prompts import Prompts

STOP = 0
_KEEP = -1


def scores(probabilities: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
    """With g = p(true) − max p(other): 2g if g > 0, and otherwise 1.8g."""
    true = np.arange(probabilities.shape[-1]) == labels[..., None]
    gap = (probabilities * true).sum(-1) - (probabilities * ~true).max(-1)
    return np.asarray(np.where(gap > 0, 2 * gap, 1.8 * gap))


class Edits(NamedTuple):
    """What each action does, one row an action."""

    orders: NDArray[np.int64]
    """A permutation of the pool, whose first places are the slots."""
    templates: NDArray[np.int64]
    words: NDArray[np.int64]


@dataclass(frozen=True)
class Rules:
    slots: int
    pool: int
    templates: int
    word_sets: int
    steps: int
    previews: bool = False
    """Also observe a one-exemplar prompt for each unused exemplar and each slot and template."""

    def edits(self) -> Edits:
        """Stop; swap two slots; exchange a slot; give a slot a template; choose label words."""
        slots = range(self.slots)
        swaps = [*combinations(slots, 2), *product(slots, range(self.slots, self.pool))]
        forms = list(product(slots, range(self.templates))) if self.templates > 1 else []
        words = range(self.word_sets) if self.word_sets > 1 else range(0)
        count = 1 + len(swaps) + len(forms) + len(words)
        table = Edits(
            np.tile(np.arange(self.pool), (count, 1)),
            np.full((count, self.slots), _KEEP),
            np.full(count, _KEEP),
        )
        for action, (first, second) in enumerate(swaps, 1):
            table.orders[action, [first, second]] = second, first
        for action, (slot, template) in enumerate(forms, 1 + len(swaps)):
            table.templates[action, slot] = template
        table.words[count - len(words) :] = words
        return table

    @property
    def vectors(self) -> int:
        """The number of mask vectors that an observation begins with."""
        return 1 + self.previews * (self.pool - self.slots + self.slots * self.templates)


class Episodes:
    """All start from the first exemplars, template and label words. Labels decide rewards only."""

    def __init__(
        self,
        prompts: Prompts,
        rules: Rules,
        queries: NDArray[np.int64],
        reward_scales: NDArray[np.float64] | float = 1.0,
    ) -> None:
        count = len(queries)
        self.live = np.ones(count, bool)
        self.order = np.tile(np.arange(rules.pool), (count, 1))
        self.templates = np.zeros((count, rules.slots), np.int64)
        self.words = np.zeros(count, np.int64)
        self.labels = prompts.task.labels[queries]
        self._prompts = prompts
        self._rules = rules
        self._queries = queries
        self._reward_scales = reward_scales
        self._edits = rules.edits()
        self._previous = np.full(count, STOP)
        self._time = 0
        self._read()

    def _read(self) -> None:
        exemplars = self.order[:, : self._rules.slots]
        self.vectors, by_words = self._prompts.read(self._queries, exemplars, self.templates)
        self.probabilities = by_words[np.arange(len(by_words)), self.words]
        self.scores = scores(self.probabilities, self.labels)

    def observe(self) -> NDArray[np.float32]:
        """Mask vectors, then one-hot: order, templates, label words, previous action and time."""
        rules, count = self._rules, len(self.live)
        choices = [
            (self.order, rules.pool),
            (self.templates, rules.templates),
            (self.words, rules.word_sets),
            (self._previous, len(self._edits.words)),
            (np.full(count, self._time), rules.steps),
        ]
        parts = [self.vectors, *([self._previews()] if rules.previews else [])]
        parts += [chosen[..., None] == np.arange(options) for chosen, options in choices]
        return np.hstack([part.reshape(count, -1) for part in parts], dtype=np.float32)

    def _previews(self) -> NDArray[np.float32]:
        rules, count = self._rules, len(self.live)
        used, unused = np.hsplit(self.order, [rules.slots])
        exemplars = np.hstack([unused, used.repeat(rules.templates, axis=1)])
        every_template = np.tile(np.arange(rules.templates), (count, rules.slots))
        templates = np.hstack([np.zeros_like(unused), every_template])
        queries = self._queries.repeat(exemplars.shape[1])
        return self._prompts.read(queries, exemplars.reshape(-1, 1), templates.reshape(-1, 1))[0]

    def step(self, actions: NDArray[Any]) -> Outcome:
        actions = np.where(self.live, actions, STOP)
        orders, templates, words = (column[actions] for column in self._edits)
        self.order = np.take_along_axis(self.order, orders, axis=1)
        self.templates = np.where(templates == _KEEP, self.templates, templates)
        self.words = np.where(words == _KEEP, self.words, words)
        self._previous = actions
        self._time += 1
        self.live = (actions != STOP) & (self._time < self._rules.steps)
        before = self.scores
        self._read()
        return Outcome(self._reward_scales * (self.scores - before), ~self.live)
