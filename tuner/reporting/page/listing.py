"""The table of trials, as data for the page's script, and the reasons why trials ended badly."""

import json
import re
from dataclasses import dataclass
from typing import Any

from tuner.records import Trial
from tuner.reporting.charts.view import View
from tuner.reporting.charts.words import is_number, label

_MOST_BYTES = 6_000_000
_LONGEST_REASON = 400
_MOST_CAUSES = 6


@dataclass
class Cause:
    """Trials whose reasons differ only in their numbers, with the first of them."""

    example: Trial
    count: int = 0

    @property
    def reason(self) -> str:
        return label(self.example.reason or "no reason was recorded", _LONGEST_REASON)


def listing(view: View) -> dict[str, Any]:
    """Best first, for as many trials as fit. Constants are in the configuration, and left out."""
    names = [dimension.name for dimension in view.sweep.space.searched]
    objectives = view.sweep.objectives
    fresh = _on_fresh_seeds(view)
    rows, size = [], 0
    for trial in view.ordered:
        flat = view.flats[trial.number]
        values = [*map(_cell, trial.values or ())] or [None] * len(objectives)
        params = (_cell(flat[name]) if name in flat else None for name in names)
        reason = trial.reason and label(trial.reason, _LONGEST_REASON)
        mean = [_cell(fresh.get(trial.number))] if fresh else []
        row = [trial.number, trial.state, *values, *mean, *params, trial.passes, reason]
        size += len(as_script(row))
        if size > _MOST_BYTES:
            break
        rows.append(row)
    titles = map(label, [*(o.name for o in objectives), *["fresh seeds"] * bool(fresh), *names])
    return {"columns": ["trial", "outcome", *titles, "passes", "reason"], "rows": rows}


def causes(view: View) -> list[Cause]:
    """Failures before divergence, and the commonest first."""
    found: dict[tuple[str, str], Cause] = {}
    for trial in view.result.records:
        if trial.state in ("failed", "diverged"):
            pattern = re.sub(r"-?\d[\d.e+-]*", "", (trial.reason or "")[:_LONGEST_REASON])
            found.setdefault((trial.state, pattern), Cause(trial)).count += 1
    ordered = sorted(found.values(), key=lambda c: (c.example.state != "failed", -c.count))
    return ordered[:_MOST_CAUSES]


def as_script(content: Any) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(content, separators=(",", ":")).replace("<", r"\u003c")


def _on_fresh_seeds(view: View) -> dict[int, float]:
    """The means by which the candidates were ranked, and so lead the table."""
    if not (confirmation := view.result.confirmation):
        return {}
    estimates = {one.trial.number: confirmation.of(one) for one in confirmation.candidates}
    return {number: estimate.mean for number, estimate in estimates.items() if estimate}


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    return value if value is None or is_number(value) else label(value, 120)
