"""How the search went: the best value against the budget, what mattered, and the Pareto front."""

import dataclasses
import itertools

from tuner.records import Trial
from tuner.reporting.charts import model
from tuner.reporting.charts.scales import ValueScale, padded, sample, wants_log
from tuner.reporting.charts.view import View, sampled_note
from tuner.reporting.charts.words import label
from tuner.reporting.partial_imports import import_parts

_DOTS = 1000
_FEWEST_FOR_IMPORTANCE = 12
_MOST_FOR_IMPORTANCE = 1000
_MOST_FRONTS = 6


def best_so_far(view: View) -> model.Chart | None:
    result, values = view.result, ValueScale(view.sweep.objective, view.result.ranking)
    if len(result.ranking) < 2:
        return None
    in_passes = any(trial.passes > 1 for trial in result.records)
    costs = itertools.accumulate(t.passes if in_passes else 1 for t in result.records)
    spent = dict(zip((trial.number for trial in result.records), costs, strict=True))
    total, loss = max(spent.values()), view.sweep.objective.loss

    def y(trial: Trial) -> float:
        return values.pin(_value(trial, 0))

    records: list[Trial] = []
    for trial in (trial for trial in result.records if trial.state == "complete"):
        if not records or loss(_value(trial, 0)) < loss(_value(records[-1], 0)):
            records.append(trial)
    passed = [*(spent[trial.number] for trial in records), total]
    line = model.Line(
        "best so far", passed, [*map(y, records), y(records[-1])], model.INK, 1.8, True
    )
    dots = view.dots(result.ranking, lambda t: spent[t.number], y, most=_DOTS, scale=0.7)
    return model.Chart(
        "Best so far",
        model.Axis("passes spent" if in_passes else "trials", limits=padded(0, total, False, 0.02)),
        values.axis(0.08),
        [line, *dots],
        "Complete trials in the order they began. Every trial counts towards the budget."
        + sampled_note(len(result.ranking), _DOTS),
    )


def importance(view: View) -> dict[str, float]:
    """Optuna's PED-ANOVA: each parameter's share in setting the best trials apart, in order."""
    ended = [trial for trial in view.ordered if trial.state not in ("running", "failed")]
    complete = view.result.ranking
    if len(view.sweep.space.searched) < 2 or len(ended) < _FEWEST_FOR_IMPORTANCE:
        return {}
    if len({_value(trial, 0) for trial in complete}) < 2:
        return {}
    from tuner.search.distributions import quiet
    from tuner.search.optuna_export import as_study

    # It uses only the order of complete trials. Given as ranks, pruned and diverged ones count too.
    count = len(view.sweep.objectives)
    ties = itertools.groupby(sample(ended, _MOST_FOR_IMPORTANCE), lambda t: (t.state, t.values))
    ranked = [
        dataclasses.replace(trial, state="complete", values=[float(rank)] * count, history=[])
        for rank, (_, tied) in enumerate(ties)
        for trial in tied
    ]
    # The other evaluators import scikit-learn, which takes longer than the rest of a report.
    (ped_anova,) = import_parts("optuna.importance", "_ped_anova")
    with quiet():
        study = as_study(view.sweep, ranked)
        evaluator = ped_anova.PedAnovaImportanceEvaluator()
        scores = evaluator.evaluate(study, target=lambda trial: trial.values[0])
    total = sum(scores.values())
    return {name: score / total for name, score in scores.items()} if total else {}


def pareto_fronts(view: View) -> list[model.Chart]:
    """One for each pair of objectives."""
    pairs = itertools.combinations(range(len(view.sweep.objectives)), 2)
    return [_front(view, *pair) for pair in pairs if view.result.front][:_MOST_FRONTS]


def _front(view: View, first: int, second: int) -> model.Chart:
    result, objectives = view.result, view.sweep.objectives
    on_front = {trial.number for trial in result.front}
    front = sorted(sample(result.front, _DOTS), key=lambda trial: _value(trial, first))
    rest = sample([trial for trial in result.ranking if trial.number not in on_front], _DOTS)

    def axis(index: int) -> model.Axis:
        objective, values = objectives[index], [_value(t, index) for t in front + rest]
        log = wants_log(objective, values) and min(values) > 0
        better = "lower" if objective.goal == "minimize" else "higher"
        title = f"{label(objective.name)} ({better} is better)"
        return model.Axis(title, log, padded(min(values), max(values), log))

    def dots(name: str, trials: list[Trial], colour: str, size: float) -> model.Dots:
        x, y = ([_value(trial, index) for trial in trials] for index in (first, second))
        return model.Dots(name, x, y, list(map(view.note, trials)), "dot", colour, size)

    leaders = dots("on the front", front, model.ACCENT, 10 if len(front) < 100 else 6)
    marks: list[model.Mark] = [dots("beaten", rest, model.FAINT, 7)] if rest else []
    if len(objectives) == 2:
        marks.append(model.Line("", leaders.x, leaders.y, model.ACCENT, 1, backdrop=True))
    caption = "No other trial is as good on every objective as one on the front, and better on one."
    return model.Chart("Pareto front", axis(first), axis(second), [*marks, leaders], caption)


def _value(trial: Trial, index: int) -> float:
    return (trial.values or [])[index]
