"""The nine policy-evaluation algorithms: their parameters and metrics."""

import functools
from collections.abc import Sequence, Set
from dataclasses import replace
from typing import Any

from trainables.policy_evaluation.data.options import DATA
from trainables.specs import Metric, Parameter, Spec

_ratio = functools.partial(Parameter, type=float, above=0, high=1, shared=True)

_SIGMA_THETA = Parameter("sigma_theta", float, 1e-3, "the step size of θ", low=0)
_SIGMA_OMEGA = Parameter("sigma_omega", float, 1e-3, "the step size of ω", low=0)
_PENALTIES = (
    Parameter("rho", float, 0.0, "the weight of the penalty ½‖θ‖²", low=0),
    Parameter("rho_omega", float, 0.0, "the weight of the penalty ½‖ω‖²", low=0),
    Parameter("rho_ac", float, 0.0, "added to the diagonals of A and C", low=0),
)
_SADDLE = (_SIGMA_THETA, _SIGMA_OMEGA, *_PENALTIES)
_LAMBDA = Parameter("et_lambda", float, 0.0, "λ, the decay of the trace", low=0, high=1)
_INNER_LOOP = _ratio("inner_loop_multiplier", default=1.0, help="steps an epoch, over n", high=1e6)
_BATCH_SVRG = (
    _ratio("batch_svrg_init_ratio", default=0.1, help="the first epoch's batch, over n"),
    Parameter(
        "batch_svrg_increment_ratio",
        float,
        1.1,
        "each epoch's batch over the one before",
        low=1,
        shared=True,
    ),
)
_SCSG = (
    _ratio("scsg_batch_size_ratio", default=0.1, help="the batch B, over n"),
    Parameter(
        "use_geometric_dist",
        bool,
        True,
        "an epoch's steps are geometric with p = 1/(B + 1); otherwise B",
        shared=True,
    ),
)
_COMMON = (
    Parameter("epsilon", float, 0.0, "end the trial as complete once mspbe is below this", low=0),
    Parameter(
        "stored_start",
        bool,
        False,
        "start from the dataset's init_theta and init_omega, not from zero",
        shared=True,
    ),
    Parameter("reports_per_pass", int, 1, "reports in a pass", low=1, high=10_000, shared=True),
)

_MSPBE, _REGULARIZED, _VALIDATION = (
    Metric(name, "minimize", text, log=True)
    for name, text in {
        "mspbe": "the mean squared projected Bellman error, ½(Aθ − b)ᵀC⁻¹(Aθ − b)",
        "regularized_mspbe": "mspbe + ½·rho·‖θ‖²",
        "val_mspbe": "mspbe on the held-out transitions",
    }.items()
)

_OTHER_NAMES = {
    "num_epoch": "Use the top-level key passes.",
    "num_checks": "Use reports_per_pass.",
    "batch_size": "It only steered loading, so leave it out.",
    "num_workers": "It only steered loading, so leave it out; --workers sets the sweep's workers.",
    "record_*": "Every pass is recorded. For more reports, use reports_per_pass.",
}

_MAX_COHORT = {"cpu": 64, "cuda": 4_096}
_MAX_PASS_WORK = {"cpu": 10**10, "cuda": 10**12}
"""Members × n × d: a pass of a few seconds."""
_MAX_TABLE_BYTES = {"cpu": 2**29, "cuda": 2**32}


def _cohort_size(data: Any, device: str, table_bytes: int = 0) -> int:
    """`table_bytes` is what a member keeps for each transition."""
    kind = device.partition(":")[0]
    n, d = len(data.train), max(64, len(data.moments.b))
    sizes = [_MAX_COHORT[kind], _MAX_PASS_WORK[kind] // (n * d)]
    if table_bytes:
        sizes.append(_MAX_TABLE_BYTES[kind] // (n * table_bytes))
    return max(1, min(sizes))


def _review(searched: Set[str], objectives: Sequence[str]) -> list[str]:
    if "rho" not in searched or "val_mspbe" in objectives:
        return []
    return [
        "rho is searched, but the metric is not val_mspbe. On the training data rho = 0 is best at "
        "convergence, and regularized_mspbe changes with rho itself. Hold out some transitions "
        "and minimize val_mspbe, as svrg_regularized.yaml does."
    ]


def _spec(name: str, learner: str, summary: str, *own: Parameter, **overrides: Any) -> Spec:
    regularized = any(parameter.name == "rho" for parameter in own)
    rho_advice = "Use rho." if regularized else "Only the saddle-point methods have rho."
    settings: dict[str, Any] = {
        "learner": f"trainables.policy_evaluation.{learner}",
        "parameters": (*own, *_COMMON),
        "metrics": (_MSPBE, _REGULARIZED, _VALIDATION) if regularized else (_MSPBE, _VALIDATION),
        "passes": 50,
        "data": DATA,
        "other_names": {**_OTHER_NAMES, "rho_multiplier": rho_advice},
        "cohort_size": _cohort_size,
        "gpu_from": 256,
        "review": _review,
        "inherited": ("stored_start", "reports_per_pass"),
    }
    return Spec(name, f"Policy evaluation: {summary}", **settings | overrides)


SPECS = (
    _spec("gtd2", "gtd2:Gtd2", "stochastic saddle-point gradient", *_SADDLE),
    _spec("svrg", "svrg:Svrg", "stochastic variance-reduced gradient", *_SADDLE, _INNER_LOOP),
    _spec(
        "batch_svrg",
        "svrg:BatchSvrg",
        "SVRG with a growing batch",
        *_SADDLE,
        *_BATCH_SVRG,
        _INNER_LOOP,
    ),
    _spec("scsg", "svrg:Scsg", "SVRG with a fixed batch and short epochs", *_SADDLE, *_SCSG),
    _spec(
        "saga",
        "saga:Saga",
        "variance reduction with a table of gradients",
        *_SADDLE,
        cohort_size=functools.partial(_cohort_size, table_bytes=16),
    ),
    _spec(
        "pdbg",
        "pdbg:Pdbg",
        "primal-dual batch gradient",
        *(replace(sigma, default=1e-2) for sigma in (_SIGMA_THETA, _SIGMA_OMEGA)),
        *_PENALTIES,
        gpu_from=None,
    ),
    _spec("td", "td:Td", "TD(λ)", _SIGMA_THETA, _LAMBDA),
    _spec("tdc", "td:Tdc", "TD(λ) with gradient correction", _SIGMA_THETA, _SIGMA_OMEGA, _LAMBDA),
    # Emphasis scales a step by up to 1/(1 − γ).
    _spec("etd", "td:Etd", "emphatic TD(λ)", replace(_SIGMA_THETA, default=1e-4), _LAMBDA),
)
