"""Makes a `Spec` of a Python object: a function, a Tune class, a learner or a `Spec`."""

import dataclasses
import functools
import inspect
import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainables import Cohort, DataSpec, Learner, Params, SettingError, Spec
from tuner.usercode import checkpoints, optuna_scripts
from tuner.usercode.functions import function_learner
from tuner.usercode.hosting import HostedCohort, Hosting, Maker
from tuner.usercode.input_links import find_inputs
from tuner.usercode.loading import importing
from tuner.usercode.run_context import current_run
from tuner.usercode.target import Target
from tuner.usercode.tune_classes import TrainableLearner, is_trainable
from tuner.usercode.workspace import Workspace

_UNDECLARED_COHORT_SIZE = 16

_KINDS = "a function, a Learner, Cohort or ray.tune.Trainable class, or a trainables.Spec"


def object_spec(found: Any, workspace: Workspace, target: Target) -> Spec:
    name = getattr(found, "__name__", type(found).__name__)
    if isinstance(found, Spec):
        return _own_spec(found, workspace, target)
    if isinstance(found, type) and issubclass(found, Learner | Cohort):
        declared = getattr(found, "spec", None)
        declared = declared if isinstance(declared, Spec) else Spec(name)
        return _own_spec(dataclasses.replace(declared, learner=found), workspace, target)
    if isinstance(found, type) and is_trainable(found):
        learner = functools.partial(TrainableLearner, found, target.objectives)
        return Spec(name, learner=_cohort_class(learner, found, workspace, target, tune_class=True))
    if isinstance(found, type) or not callable(found):
        what = f"the class {name}" if isinstance(found, type) else f"a {type(found).__name__}"
        raise SettingError("trainable", f"must be {_KINDS}, not {what}.")
    if optuna_scripts.is_objective(found, target):
        from tuner.usercode.optuna_objectives import objective_learner

        cohort = _cohort_class(objective_learner(found, target), found, workspace, target)
        return optuna_scripts.objective_spec(name, found, cohort, target)
    make = function_learner(found, target)
    return Spec(name, learner=_cohort_class(make, found, workspace, target))


def _cohort_class(
    make: Maker, code: Any, workspace: Workspace, target: Target, tune_class: bool = False
) -> type[Cohort]:
    """Return a class that builds each run in this process, or in a new one if it is isolated.

    Its attribute `code` is the user's own function or class.
    """
    inputs = find_inputs(target.folder, target.inputs)
    hosting = Hosting(make, workspace, (lambda: inputs) if target.in_trial_dir else None)
    if tune_class and not target.in_trial_dir:
        # Tune runs a class in its trial's folder, and here it could always read the sweep's files.
        everything = functools.partial(_entries, target.folder)
        hosting = Hosting(make, workspace, everything, copy_on_write=True)

    def build(_: type, members: Sequence[Params], data: Any, seed: int, device: str) -> Cohort:
        run = current_run()
        if not (target.isolate or (run and run.isolate)):
            return HostedCohort(hosting, members, data, seed, device)
        from tuner.usercode.isolation import IsolatedCohort

        return IsolatedCohort(target, members, data, seed, device)

    return type("UserCode", (Cohort,), {"__new__": build, "code": staticmethod(code)})


def _entries(folder: Path) -> list[Path]:
    return [Path(entry.name) for entry in folder.iterdir() if entry.name != checkpoints.FOLDER_NAME]


def _own_spec(spec: Spec, workspace: Workspace, target: Target) -> Spec:
    if not spec.learner:
        raise SettingError("trainable", f"the Spec {spec.name} names no learner.")
    with importing(f"the learner {spec.name}", workspace):
        make = pkgutil.resolve_name(spec.learner) if isinstance(spec.learner, str) else spec.learner
        if spec.data is not None:
            # Workers need its module too, to unpickle what it made.
            pkgutil.resolve_name(spec.data.prepare)
    _check_learner(make)
    learner = _cohort_class(make, make, workspace, target)
    changes: dict[str, Any] = {"learner": learner, "cohort_size": None}
    if isinstance(make, type) and issubclass(make, Cohort):
        changes["cohort_size"] = spec.cohort_size or (lambda data, device: _UNDECLARED_COHORT_SIZE)
    if spec.data is not None:
        changes["data"] = _OwnData(**vars(spec.data), workspace=workspace)
    return dataclasses.replace(spec, **changes)


def _check_learner(make: Any) -> None:
    name = getattr(make, "__name__", "the learner")
    if inspect.isabstract(make):
        missing = " and ".join(f"{method}()" for method in sorted(make.__abstractmethods__))
        raise SettingError("trainable", f"{name} must define {missing}.")
    try:
        inspect.signature(make).bind(*range(4))
    except TypeError as error:
        problem = f"{name} must be built from (params, data, seed, device): {error}."
        raise SettingError("trainable", problem) from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class _OwnData(DataSpec):
    workspace: Workspace

    def load(self, given: Any) -> Any:
        with self.workspace:
            return super().load(given)
