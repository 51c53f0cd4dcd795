"""Compares trials at a rung on several objectives, and on how far they break constraints."""

import numpy as np


class DominanceRung:
    """Ranks each point by how many others dominate it, as Fonseca and Fleming's MOGA does.

    On one objective that is the usual order. Lower is better in every coordinate.
    """

    def __init__(self, size: int) -> None:
        self._points = np.empty((0, size))
        self._dominators = np.empty(0, dtype=int)

    def add(self, point: tuple[float, ...]) -> None:
        better, worse = self._compare(point)
        self._points = np.vstack([self._points, point])
        self._dominators = np.append(self._dominators + worse, better.sum())

    def remove(self, point: tuple[float, ...]) -> None:
        at = int(np.argmax((self._points == point).all(axis=1)))
        self._dominators = np.delete(self._dominators - self._compare(point)[1], at)
        self._points = np.delete(self._points, at, axis=0)

    def ahead_of(self, point: tuple[float, ...]) -> int:
        """Count the points that rank better. For one on the Pareto front there are none."""
        return int((self._dominators < self._compare(point)[0].sum()).sum())

    def _compare(self, point: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Mark the points that dominate this one, and those that it dominates."""
        below, above = (np.asarray(m.any(1)) for m in (self._points < point, self._points > point))
        return below & ~above, above & ~below
