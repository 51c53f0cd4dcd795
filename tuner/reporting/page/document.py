"""Fills the report's template."""

import base64
import datetime
import hashlib
import itertools
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from tuner.config.document import to_yaml
from tuner.reporting import summary
from tuner.reporting.charts import curves, maps, model, search, words
from tuner.reporting.charts.comparison import comparison_charts
from tuner.reporting.charts.importance import importances
from tuner.reporting.charts.view import View
from tuner.reporting.comparison.formats import grids
from tuner.reporting.comparison.model import Comparison
from tuner.reporting.export import as_sweep_file
from tuner.reporting.page.listing import as_script, causes, listing
from tuner.reporting.page.plots import plot
from tuner.result import Result

_MOST_CURVE_CHARTS = 4
_MOST_FACTS = 40
_MOST_PARAMETERS = 12


def write_report(result: Result, path: Path) -> None:
    page = render(result)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")


def render(result: Result) -> str:
    view, sweep = View(result), result.sweep
    plots: list[dict[str, Any]] = []

    def register(chart: model.Chart) -> int:
        plots.append(plot(chart))
        return len(plots) - 1

    trials = listing(view)
    winner = result.best.number if result.best and not sweep.objectives[1:] else None
    scripts = [_read("plotly", "package_data/plotly.min.js"), _read(__package__, "report.js")]
    shares = {} if sweep.compares else importances(view)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"register": register, "ramp": model.RAMP}
    templates.filters |= {"label": words.label}
    return templates.get_template("report.html").render(
        result=result,
        view=view,
        sweep=sweep,
        summary=summary,
        **_answer(view),
        pictures=_pictures(view),
        progress=None if sweep.compares else search.best_so_far(view),
        importance={name: [*own.items()][:_MOST_PARAMETERS] for name, own in shares.items()},
        slices=[] if sweep.compares else maps.slices(view, shares.get(sweep.objective.name, {})),
        causes=causes(view),
        listed=len(trials["rows"]),
        facts=list(itertools.islice(_facts(result), _MOST_FACTS)),
        sweep_file=to_yaml(sweep.source),
        # Called last, when every chart has registered.
        content=lambda: as_script({"plots": plots, "trials": trials, "winner": winner}),
        style=_read(__package__, "report.css"),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts],
    )


def _answer(view: View) -> dict[str, Any]:
    result, best = view.result, view.result.best
    if result.is_comparison:
        comparison = Comparison([result])
        return {"grids": grids(comparison), "doubts": comparison.warnings}
    if best is None:
        return {}
    flat, space = view.flats[best.number], view.sweep.space
    names = [dimension.name for dimension in space.searched if dimension.name in flat]
    estimate = result.confirmation and result.confirmation.estimate
    values = [estimate.mean] if estimate else best.values or []
    file = as_sweep_file(result, best)
    return {
        "figures": list(zip((o.name for o in view.sweep.objectives), values, strict=False)),
        "estimate": estimate,
        "params": {name: flat[name] for name in names[:_MOST_PARAMETERS]},
        # The box shows only the first lines, so the parameters go there.
        "config": to_yaml({"parameters": None} | file),
    }


def _pictures(view: View) -> list[object]:
    """What answers the sweep's question comes first."""
    if view.result.is_comparison:
        charts = (chart for _, _, chart in comparison_charts(Comparison([view.result])))
        return [*charts, *maps.stability_maps(view).values()]
    objectives = view.sweep.objectives[:_MOST_CURVE_CHARTS]
    learning = filter(None, (curves.learning_curves(view, objective) for objective in objectives))
    stability = maps.stability_maps(view).values()
    return [*search.pareto_fronts(view), *stability, *learning]


def _facts(result: Result) -> Iterator[tuple[str, Any]]:
    yield "sweep folder", result.stored.folder.label or result.path
    yield "report written", datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    for name, fact in result.stored.provenance.items():
        if name == "versions":
            yield name, ", ".join(f"{package} {version}" for package, version in fact.items())
        elif not isinstance(fact, Mapping):
            yield name.replace("_", " "), "none" if fact is None else fact
    for name in ("code_files", "data_files"):
        yield from result.stored.provenance.get(name, {}).items()


def _read(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")
