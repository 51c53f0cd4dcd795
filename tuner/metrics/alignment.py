"""Finds where a restarted script has picked up, since it may have resumed from files of its own.

A script that silently goes on from its eighth epoch must not have that epoch recorded as its first
pass, where it would beat every honest trial.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tuner.config import Objective
from tuner.records import Row

_COUNTER = re.compile(r"(?i)(?:.*[/._])?(?:epoch|(?:time)?step|iter(?:ation)?|update|episode)s?")


class Alignment(NamedTuple):
    kept: int
    """How many of the earlier rows come before the new one."""
    skipped: int = 0
    """How many passes lie between those rows and the new one, whose values were lost."""
    sure: bool = True


def counters(row: Row) -> Iterator[str]:
    """Yield the names in `row` that look like a measure of progress."""
    return (name for name in row if _COUNTER.fullmatch(name) and _is_number(row[name]))


def align(earlier: Sequence[Row], new: Row, objective: Objective, *, resumable: bool) -> Alignment:
    """Place the first row of a restarted run among the rows that the run logged before."""
    if objective.step and _is_number(step := new.get(objective.step)):
        equal = [at for at, row in enumerate(earlier) if row[objective.step] == step]
        kept = sum(row[objective.step] < step for row in earlier)
        again = (at for at in equal if _repeats(earlier[at], new, objective))
        return Alignment(next(again, kept))
    counted = [found for name in counters(new) if (found := _by_counter(earlier, new, name))]
    # A counter such as W&B's starts from zero in each process, so only a late one proves anything.
    if counted and max(counted).kept:
        return max(counted)
    repeated = [at for at, row in enumerate(earlier) if _repeats(row, new, objective)]
    if repeated:
        return Alignment(repeated[-1 if resumable else 0])
    if any(not name.startswith("_") and _by_counter(earlier, new, name) for name in counters(new)):
        return Alignment(0)
    return Alignment(len(earlier)) if resumable else Alignment(0, sure=False)


def _by_counter(earlier: Sequence[Row], new: Row, name: str) -> Alignment | None:
    """Return the place where the counter `name` is nearest to its new value, if it ever rose."""
    counts = [row[name] for row in earlier if _is_number(row.get(name))]
    if len(counts) < len(earlier) or any(a >= b for a, b in itertools.pairwise(counts)):
        return None
    spacing = (counts[-1] - counts[0]) / (len(counts) - 1) if counts[1:] else max(counts[0], 1)
    beyond = round((new[name] - counts[-1]) / spacing)
    if beyond > 0:
        return Alignment(len(counts), beyond - 1)
    return Alignment(min(range(len(counts)), key=lambda at: abs(counts[at] - new[name])))


def _repeats(row: Row, new: Row, objective: Objective) -> bool:
    value = new.get(objective.name)
    return value is not None and row.get(objective.name) == value


def _is_number(value: object) -> bool:
    return isinstance(value, int | float)
