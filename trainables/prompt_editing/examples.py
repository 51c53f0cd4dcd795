"""Reads labelled texts, and divides them into a pool of exemplars and three disjoint splits."""

import logging
import re
import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from trainables.errors import DataError, hint
from trainables.tables import read_table

SPLITS = ("train", "validation", "test")
_TEXT_COLUMNS = ("text", "sentence")
_EXEMPLAR_WORDS = (5, 10)


class Example(NamedTuple):
    text: str
    label: str


def label_name(label: object) -> str:
    """One spelling for Good and good, and for 1, 1.0 and 1,0."""
    name = _tidy(unicodedata.normalize("NFKC", str(label))).casefold()
    return re.sub(r"\A(-?\d+)[.,]0+\Z", r"\1", name)


def split_examples(options: Mapping[str, Any]) -> tuple[list[str], dict[str, list[Example]]]:
    """The sorted labels, and the examples of "pool" and of each split, in alternating classes."""
    path = options["path"]
    sources = {"pool": path} | {split: options.get(f"{split}_path") or path for split in SPLITS}
    seen: set[str] = set()
    left = {file: _read(file, options, seen) for file in dict.fromkeys(sources.values())}
    labels = sorted(left[path])
    if len(labels) < 2:
        raise DataError(f"{path}: every row has the label {labels[0]}. Two classes are needed.")
    for file, by_label in left.items():
        for label in by_label.keys() - set(labels):
            raise DataError(f"{file}: {path} has no label {label}. {hint(label, labels)}")

    parts = {}
    for part, file in sources.items():
        count = -(-options["pool"] // len(labels)) if part == "pool" else options[part]
        classes = []
        for label in labels:
            texts = left[file].get(label, [])
            if len(texts) < count:
                raise DataError(
                    f"{file}: too few rows have the label {label}: {part} needs {count}, and "
                    f"{len(texts)} are left. Add rows, or lower data.pool, data.train, "
                    "data.validation or data.test."
                )
            chosen = (sorted(texts, key=_length_penalty) if part == "pool" else texts)[:count]
            taken = set(chosen)
            left[file][label] = [text for text in texts if text not in taken]
            classes.append([Example(text, label) for text in chosen])
        parts[part] = [example for turn in zip(*classes, strict=True) for example in turn]
    return labels, parts | {"pool": parts["pool"][: options["pool"]]}


def _read(path: str, options: Mapping[str, Any], seen: set[str]) -> dict[str, list[str]]:
    """Each label's texts, shuffled, less those `seen` before: a copy could cross the splits."""
    table = read_table(path)
    column = options.get("text") or next(filter(table.find, _TEXT_COLUMNS), _TEXT_COLUMNS[0])
    rows = zip(table.texts(column), table.texts(options.get("label", "label")), strict=True)
    by_label: dict[str, list[str]] = {}
    for row, (cell, label) in enumerate(rows):
        text = _tidy(cell)
        if not text or not label:
            raise DataError(f"{table.where(row)}: the {'label' if text else 'text'} is empty.")
        if text.casefold() not in seen:
            seen.add(text.casefold())
            by_label.setdefault(label_name(label), []).append(text)
    if repeats := len(table) - sum(map(len, by_label.values())):
        logging.getLogger("trainables").warning(f"{path}: ignoring {repeats} repeated texts.")
    for texts in by_label.values():
        texts.sort(key=str.casefold)
        np.random.default_rng(options["seed"]).shuffle(texts)
    return by_label


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _length_penalty(text: str) -> int:
    """Words outside the length wanted of an exemplar. Short ones keep every prompt cheap."""
    fewest, most = _EXEMPLAR_WORDS
    words = len(text.split())
    return max(fewest - words, words - most, 0)
