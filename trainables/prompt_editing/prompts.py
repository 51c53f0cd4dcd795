"""What the language model makes of prompts that are given as numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.prompt_editing import language_model
from trainables.prompt_editing.cache import Vector
from trainables.prompt_editing.task import Task

_REMEMBERED = 100_000


class Prompts:
    """Remembers recent outputs, since the same prompts come back in every update."""

    def __init__(self, task: Task, device: str) -> None:
        self.task = task
        self._device = device
        self._known: dict[tuple[int, ...], Vector] = {}

    def read(
        self, queries: NDArray[Any], exemplars: NDArray[Any], templates: NDArray[Any]
    ) -> tuple[Vector, Vector]:
        """Each prompt's mask vector, and its class probabilities under each set of label words.

        `exemplars` and `templates` have a row for each query and a column for each slot.
        """
        task, slots = self.task, exemplars.shape[1]
        keys = list(map(tuple, np.column_stack([queries, exemplars, templates]).tolist()))
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        if new := list(set(keys).difference(self._known)):
            texts = [task.prompt(key[0], key[1 : 1 + slots], key[1 + slots :]) for key in new]
            outputs = language_model.read(task.model, texts, task.tokens, self._device)
            self._known.update(zip(new, outputs, strict=True))
        vectors, logits = np.hsplit(
            np.array([self._known[key] for key in keys]), [-len(task.tokens)]
        )
        logits = logits.reshape(len(keys), len(task.words), -1)
        odds = np.exp(logits - logits.max(-1, keepdims=True))
        return vectors, odds / odds.sum(-1, keepdims=True)
