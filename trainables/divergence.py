"""The one rule that says when an objective has diverged."""

import math

DEFAULT_FACTOR = 1e6


def why_diverged(
    name: str, value: float, first: float, goal: str, factor: float | None = DEFAULT_FACTOR
) -> str | None:
    """The reason, if `value` is not finite or worse than `first` by factor × max(1, |first|)."""
    if not math.isfinite(value):
        return f"{name} became {value}"
    worsening = value - first if goal == "minimize" else first - value
    if factor is not None and worsening > factor * max(1.0, abs(first)):
        return f"{name} went from {first:.3g} to {value:.3g}"
    return None
