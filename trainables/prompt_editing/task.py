"""Turns the `data` options into a classification task for one language model."""

import logging
import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.errors import DataError, hint
from trainables.prompt_editing.examples import label_name, split_examples
from trainables.prompt_editing.language_model import Source, Vocabulary, locate

REVIEWS = Path(__file__).with_name("model_labelled_reviews.tsv")


@dataclass(frozen=True)
class Task:
    texts: list[str]
    """The pool of exemplars comes first, then the splits."""
    labels: NDArray[np.int64]
    rows: dict[str, range]
    """The positions of "pool", "train", "validation" and "test" among the texts."""
    positive: int
    instruction: str
    templates: list[str]
    words: list[list[str]]
    """Sets of label words, each with one word a class."""
    tokens: list[int]
    """The token of each of `words`, set after set."""
    mask: str
    model: Source

    def prompt(self, query: int, exemplars: Sequence[int], templates: Sequence[int]) -> str:
        """Exemplars show the first set of label words, and the query has the first template."""
        shown = [
            self.templates[form].format(text=self.texts[row], word=self.words[0][self.labels[row]])
            for row, form in zip(exemplars, templates, strict=True)
        ]
        asked = self.templates[0].format(text=self.texts[query], word=self.mask)
        return " ".join([self.instruction, *shown, asked]).strip()


def prepare(options: Mapping[str, Any]) -> Task:
    options = {"path": str(REVIEWS), **options}
    classes, parts = split_examples(options)
    _check_templates(options["templates"])
    words = _label_words(options["label_words"], classes, options["path"])
    positive = label_name(classes[-1] if options["positive"] is None else options["positive"])
    if positive not in classes:
        raise DataError(f"positive: no row has the label {positive}. {hint(positive, classes)}")

    model = locate(options["model"], options["model_path"])
    vocabulary = Vocabulary(model)
    tokens = [[vocabulary.token(word) for word in word_set] for word_set in words]
    for word_set, own in zip(words, tokens, strict=True):
        if len(set(own)) < len(own):
            raise DataError(f"label_words: two labels share a word in {', '.join(word_set)}.")
    examples = [example for part in parts.values() for example in part]
    whole = [vocabulary.plain(example.text) for example in examples]
    texts = [vocabulary.shortened(text, options["max_tokens"]) for text in whole]
    if cut := sum(text != original for text, original in zip(texts, whole, strict=True)):
        logging.getLogger("trainables").warning(
            f"{options['path']}: {cut} texts are cut to max_tokens, {options['max_tokens']}."
        )
    ends = dict(zip(parts, accumulate(map(len, parts.values())), strict=True))
    return Task(
        texts=texts,
        labels=np.array([classes.index(example.label) for example in examples]),
        rows={part: range(end - len(parts[part]), end) for part, end in ends.items()},
        positive=classes.index(positive),
        instruction=vocabulary.plain(options["instruction"]),
        templates=[vocabulary.plain(template) for template in options["templates"]],
        words=words,
        tokens=[token for own in tokens for token in own],
        mask=vocabulary.mask,
        model=model,
    )


def _check_templates(templates: Sequence[Any]) -> None:
    for template in templates or [""]:
        try:
            fields = [
                part[1:] for part in string.Formatter().parse(template) if part[1] is not None
            ]
        except (TypeError, ValueError):
            fields = []
        if len(fields) != 2 or set(fields) != {("text", "", None), ("word", "", None)}:
            raise DataError(
                f"templates: {template!r} must be text in quotes with one {{text}}, one {{word}} "
                "and no other braces."
            )


def _label_words(given: Sequence[Any] | None, classes: list[str], path: str) -> list[list[str]]:
    form = "[{" + ", ".join(f"{label}: WORD" for label in classes[:20]) + "}]"
    if not given:
        if not all(label.isalpha() for label in classes):
            raise DataError(f"{path}: the labels are not words. Add label_words: {form} to data.")
        return [classes]
    sets = []
    for entry in given:
        pairs = entry.items() if isinstance(entry, Mapping) else ()
        by_label = {label_name(label): str(word).strip() for label, word in pairs}
        if sorted(by_label) != classes:
            raise DataError(
                f"label_words: {entry!r} must give a word for each label of {path}, as in {form}."
            )
        sets.append([by_label[label] for label in classes])
    return sets
