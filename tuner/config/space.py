"""A search space: parameters in groups, some of which exist only when others have some value."""

import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tuner.config.domains import Domain, Pick, Point, Range

Params = dict[str, Any]
"""A configuration as a learner receives it, with a dict for each group."""
Flat = dict[str, Any]
"""A configuration with one key for each dimension's name."""


@dataclass(frozen=True)
class Dimension:
    name: str
    path: tuple[str, ...]
    domain: Domain
    when: Mapping[str, Sequence[Any]] = field(default_factory=dict)

    @property
    def searched(self) -> bool:
        return self.domain.count != 1 or not self.domain.countable

    def applies(self, flat: Flat) -> bool:
        return all(name in flat and flat[name] in values for name, values in self.when.items())


@dataclass(frozen=True)
class Space:
    dimensions: Sequence[Dimension]
    """Each comes after those that its `when` names."""

    @property
    def searched(self) -> list[Dimension]:
        return [dimension for dimension in self.dimensions if dimension.searched]

    @property
    def countable(self) -> bool:
        return all(dimension.domain.countable for dimension in self.dimensions)

    def build(self, choose: Callable[[Dimension], Any]) -> Params:
        """The configuration in which each dimension that applies has the value `choose` gives."""
        flat: Flat = {}
        for dimension in self.dimensions:
            if dimension.applies(flat):
                flat[dimension.name] = choose(dimension)
        return self.nest(flat)

    def sample(self, pick: Pick, fixed: Flat | None = None) -> Params:
        given = fixed or {}
        return self.build(
            lambda d: given[d.name] if d.name in given else d.domain.sample(d.name, pick)
        )

    def draw(self, rng: random.Random, fixed: Flat | None = None) -> Params:
        return self.sample(lambda _, axis: axis.draw(rng), fixed)

    def grid(self) -> Iterator[Params]:
        return map(self.nest, _combinations(self.dimensions))

    def grid_size(self, limit: int) -> int:
        """The number of points in the grid, or some number above `limit` if it has more."""
        always = math.prod(d.domain.count or 1 for d in self.dimensions if not d.when)
        if always > limit:
            return always
        named = {name for dimension in self.dimensions for name in dimension.when}
        others = [d for d in self.searched if d.name not in named]
        total = 0
        for flat in _combinations([d for d in self.dimensions if d.name in named]):
            total += math.prod(d.domain.count or 1 for d in others if d.applies(flat))
            if total > limit:
                break
        return total

    def nest(self, flat: Flat) -> Params:
        params: Params = {}
        for dimension in self.dimensions:
            if dimension.name in flat:
                group = params
                for part in dimension.path[:-1]:
                    group = group.setdefault(part, {})
                group[dimension.path[-1]] = flat[dimension.name]
        return params

    def flatten(self, params: Mapping[str, Any]) -> Flat:
        flat: Flat = {}
        for dimension in self.dimensions:
            group: Any = params
            for part in dimension.path[:-1]:
                group = group.get(part) if isinstance(group, Mapping) else None
            if isinstance(group, Mapping) and dimension.path[-1] in group:
                flat[dimension.name] = group[dimension.path[-1]]
        return flat

    def locate(self, params: Mapping[str, Any]) -> Point:
        """The coordinates at which a sampler would have given `params`."""
        flat = self.flatten(params)
        point: Point = {}
        for dimension in self.dimensions:
            if dimension.name in flat:
                point |= dimension.domain.locate(dimension.name, flat[dimension.name])
        return point

    def distance(self, one: Mapping[str, Any], other: Mapping[str, Any]) -> float:
        """The largest difference along any axis, as a share of it. Unlike choices are 1 apart."""
        first, second = self.locate(one), self.locate(other)
        if first.keys() != second.keys():
            return 1.0
        return max(
            (
                abs(axis.position(value) - axis.position(second[name][1]))
                if isinstance(axis, Range)
                else float(value != second[name][1])
                for name, (axis, value) in first.items()
            ),
            default=0.0,
        )


def _combinations(dimensions: Sequence[Dimension]) -> Iterator[Flat]:
    """An odometer over the dimensions that apply. The last turns fastest."""
    flat: Flat = {}
    wheels: list[tuple[int, Iterator[Any]]] = []
    start = 0
    while True:
        for index in range(start, len(dimensions)):
            if dimensions[index].applies(flat):
                wheels.append((index, dimensions[index].domain.grid()))
                flat[dimensions[index].name] = next(wheels[-1][1])
        yield dict(flat)
        while wheels:
            index, wheel = wheels[-1]
            try:
                flat[dimensions[index].name] = next(wheel)
                break
            except StopIteration:
                del flat[dimensions[index].name]
                wheels.pop()
        else:
            return
        start = index + 1
