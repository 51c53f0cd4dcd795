"""How a learner declares its parameters, metrics and data, without importing anything heavy."""

import math
import numbers
import pkgutil
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

from trainables.errors import SettingError, hint
from trainables.learner import Cohort, Learner, Params, Solo

_TYPE_NAMES = {float: "a number", int: "a whole number", bool: "true or false", Path: "a path"}


@dataclass(frozen=True)
class Parameter:
    """A parameter of a learner, or an option of its data.

    `type` is float, int, bool, str, list or Path. A default of None makes null legal too.
    `low` and `high` are included in the legal range, `above` and `below` are not.
    """

    name: str
    type: type
    default: Any
    help: str
    low: float | None = None
    high: float | None = None
    above: float | None = None
    below: float | None = None
    choices: tuple[Any, ...] = ()
    shared: bool = False
    """The members of one cohort must agree on it."""

    @property
    def legal(self) -> str:
        """The legal values, in words."""
        if self.choices:
            return "one of " + ", ".join(map(str, self.choices))
        ends = [(">=", self.low), (">", self.above), ("<=", self.high), ("<", self.below)]
        bounds = " and ".join(f"{sign} {end:g}" for sign, end in ends if end is not None)
        kind = _TYPE_NAMES.get(self.type, "a list" if self.type is list else "text")
        return f"{kind} {bounds}".strip()

    def check(self, value: Any) -> Any:
        """`value` as this parameter's type. Raises `SettingError` if it is illegal."""
        if value is None and self.default is None:
            return None
        typed = self._typed(value)
        if typed is None or not self._allows(typed):
            raise SettingError(self.name, f"must be {self.legal}, not {value!r}.")
        return typed

    def _typed(self, value: Any) -> Any:
        if self.type is Path:
            return str(value) if isinstance(value, str | Path) else None
        if self.type not in (int, float):
            return value if isinstance(value, self.type) else None
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            return None
        number: Any = value
        if not -1e308 < number < 1e308 or (self.type is int and number != math.floor(number)):
            return None
        return self.type(number)

    def _allows(self, value: Any) -> bool:
        return (
            (not self.choices or value in self.choices)
            and (self.low is None or value >= self.low)
            and (self.high is None or value <= self.high)
            and (self.above is None or value > self.above)
            and (self.below is None or value < self.below)
        )


@dataclass(frozen=True)
class Metric:
    """A metric that a sweep may optimise. A learner may report undeclared diagnostics too."""

    name: str
    goal: Literal["minimize", "maximize"]
    help: str
    log: bool = False
    """It is positive and spans decades, so it is plotted and averaged on a log scale."""


@dataclass(frozen=True)
class Preset:
    """Named settings that replace the defaults. A sweep's own settings replace them in turn."""

    parameters: Params = field(default_factory=dict)
    passes: int | None = None
    stacks: bool = True
    """False if one trial is so large that a cohort would only need more memory."""


@dataclass(frozen=True)
class DataSpec:
    """The `data` that a family takes: `{generator: NAME, ...}` or `{path: FILE, ...}`.

    `prepare` ("module:function") turns the resolved options into one picklable object. It runs
    once a sweep; workers share the object's NumPy arrays read-only. It raises `DataError`, and
    mentions oddities with `logging.getLogger("trainables").warning`. The object may have
    `unavailable`, a dict from each metric that it cannot give to the reason, and `floors`, a dict
    from a metric to its value at an exact solution.
    """

    prepare: str
    generators: Mapping[str, Sequence[Parameter]]
    """The options of each generator. The first is the default."""
    file: Sequence[Parameter] | None = None
    """The options beside `path`; None if no file can be read."""

    def options(self, given: str | Path | Params | None) -> Sequence[Parameter]:
        """The options that go with the source that `given` names, that source's own included."""
        given = _as_options(given)
        if "path" in given and self.file is not None:
            if "generator" in given:
                raise SettingError("generator", "give either a path or a generator, not both.")
            return (Parameter("path", Path, "", "the dataset"), *self.file)
        name = given.get("generator", next(iter(self.generators), None))
        if not isinstance(name, str) or name not in self.generators:
            raise SettingError("generator", f"no such generator. {hint(name, self.generators)}")
        return (Parameter("generator", str, name, "the generator"), *self.generators[name])

    def resolve(self, given: str | Path | Params | None) -> dict[str, Any]:
        """`given`, checked, with every default filled in."""
        return _fill(self.options(given), _as_options(given), "this data has no such option.")

    def load(self, given: str | Path | Params | None) -> Any:
        return pkgutil.resolve_name(self.prepare)(self.resolve(given))


@dataclass(frozen=True)
class Spec:
    """All that a sweep needs to know of a learner before it builds one."""

    name: str
    summary: str = ""
    learner: str | Callable[..., Learner | Cohort] = ""
    """A `Learner` or `Cohort` class, or "module:Class" to put off a heavy import."""
    parameters: Sequence[Parameter] | None = None
    """None accepts any parameter."""
    metrics: Sequence[Metric] = ()
    """The first is the default objective. Empty accepts any name."""
    passes: int | None = None
    data: DataSpec | None = None
    presets: Mapping[str, Preset] = field(default_factory=dict)
    """Chosen by the parameter `preset`, which `parameters` must declare."""
    other_names: Mapping[str, str] = field(default_factory=dict)
    """For a name that other code uses (* is a wildcard), a sentence on what to write here."""
    cohort_size: Callable[[Any, str], int] | None = None
    """The largest useful cohort for this data and device. A `Cohort` class must give it."""
    gpu_from: int | None = None
    """The smallest cohort that gains from a GPU; None if none does."""
    tested: bool = False
    """The learner has `test`."""
    review: Callable[[Set[str], Sequence[str]], Sequence[str]] | None = None
    """Warnings about a sweep, given the names that it searches and those of its objectives."""
    inherited: Sequence[str] = ()
    """The parameters that a run cannot change once it has begun, such as a model's shape."""

    def parameter(self, name: str) -> Parameter:
        """The declared parameter `name`. Raises `SettingError` if there is none."""
        declared = {parameter.name: parameter for parameter in self.parameters or ()}
        if name not in declared:
            known = (text for like, text in self.other_names.items() if fnmatchcase(name, like))
            advice = next(known, None) or hint(name, declared)
            raise SettingError(name, f"{self.name} has no such parameter. {advice}")
        return declared[name]

    def resolve(self, params: Params) -> dict[str, Any]:
        """What the learner is built from: `params`, checked, over the preset and the defaults."""
        if self.parameters is None:
            return dict(params)
        given = {name: self.parameter(name).check(value) for name, value in params.items()}
        defaults = {parameter.name: parameter.default for parameter in self.parameters}
        return {**defaults, **self._preset(given).parameters, **given}

    def default_passes(self, params: Params) -> int | None:
        return self._preset(params).passes or self.passes

    def build(self, members: Sequence[Params], data: Any, seed: int, device: str = "cpu") -> Cohort:
        """A cohort of `members`. Without `cohort_size`, there must be just one."""
        named = isinstance(self.learner, str)
        make: Any = pkgutil.resolve_name(str(self.learner)) if named else self.learner
        resolved = [self.resolve(params) for params in members]
        if Cohort in getattr(make, "__mro__", ()):
            cohort: Cohort = make(resolved, data, seed, device)
            return cohort
        (params,) = resolved
        return Solo(make(params, data, seed, device))

    def _preset(self, params: Params) -> Preset:
        if not self.presets:
            return Preset()
        return self.presets[params.get("preset", self.parameter("preset").default)]


def _as_options(given: str | Path | Params | None) -> Params:
    return {"path": given} if isinstance(given, str | Path) else given or {}


def _fill(declared: Sequence[Parameter], given: Params, unknown: str) -> dict[str, Any]:
    by_name = {option.name: option for option in declared}
    for name in given:
        if name not in by_name:
            raise SettingError(name, f"{unknown} {hint(name, by_name)}")
    return {
        name: option.check(given[name]) if name in given else option.default
        for name, option in by_name.items()
    }
