"""`tuner data`: write and inspect policy-evaluation datasets."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from trainables.errors import hint
from trainables.policy_evaluation.data.options import DATA
from tuner.config.overrides import parse_assignments
from tuner.errors import InputError

if TYPE_CHECKING:
    from trainables.policy_evaluation.data.dataset import Dataset

app = typer.Typer(help="Write or inspect a policy-evaluation dataset.", no_args_is_help=True)

_GENERATORS = ", ".join(DATA.generators)


Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="An option of `data` in a sweep file, such as transitions=5000, seed=1 or gamma=0.9.",
    ),
]


@app.command()
def make(
    generator: Annotated[str, typer.Argument(help=f"One of {_GENERATORS}.")],
    out: Annotated[Path, typer.Option(help="A new folder, or a new .npz, .h5 or .hdf5 file.")],
    layout: Annotated[
        Literal["numpy", "hdf5"] | None,
        typer.Option(help="The layout of a folder.", show_default="numpy"),
    ] = None,
    assignments: Assignments = None,
) -> None:
    """Generate a dataset and write it."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from trainables.policy_evaluation.data import sources

    options = DATA.resolve(_given(assignments) | {"generator": generator})
    bar = Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)
    )
    task = bar.add_task(generator, total=options["transitions"] + options["validation_transitions"])

    def advance(count: int) -> None:
        if not bar.live.is_started:  # so that no bar comes before a refusal
            bar.start()
        bar.advance(task, count)
        if bar.finished:
            bar.stop()

    try:
        dataset = sources.make(options, out, layout, advance)
    except OSError as error:
        raise InputError(f"{out}: cannot be written: {error.strerror or error}.") from None
    finally:
        if bar.live.is_started:
            bar.stop()
    _show({"path": str(out), **_describe(dataset)})


@app.command()
def info(
    source: Annotated[str, typer.Argument(help=f"A folder or file, or one of {_GENERATORS}.")],
    assignments: Assignments = None,
    form: Annotated[Literal["table", "json"], typer.Option("--format")] = "table",
) -> None:
    """Show a dataset's sizes, conditioning, starting mspbe and the closed form's."""
    on_disk = Path(source).exists()
    if not on_disk and source not in DATA.generators:
        raise InputError(f"{source}: no such file, folder or generator. {_advice(source)}".strip())
    facts = _describe(DATA.load(_given(assignments) | {"path" if on_disk else "generator": source}))
    if form == "json":
        finite = {name: value if math.isfinite(value) else None for name, value in facts.items()}
        typer.echo(json.dumps(finite, indent=2))
    else:
        _show(facts)


def _advice(source: str) -> str:
    looks_like_path = Path(source).stem != source
    return "" if looks_like_path else hint(source, DATA.generators)


def _given(assignments: list[str] | None) -> dict[str, Any]:
    given = parse_assignments(assignments or ())
    return {name.removeprefix("data."): value for name, value in given.items()}


def _describe(dataset: "Dataset") -> dict[str, float]:
    import numpy as np

    train, moments = dataset.train, dataset.moments
    rows, d = train.features.shape
    start = np.zeros(d) if dataset.theta0 is None else dataset.theta0
    facts = {
        "transitions": len(train),
        "validation_transitions": dataset.validation_transitions,
        "episodes": int(train.restarts.sum()),
        "features": d,
        "feature_table_rows": rows,
        "gamma": dataset.gamma,
        "stored_start": dataset.theta0 is not None or dataset.omega0 is not None,
        "rank_of_C": moments.rank,
        "condition_of_C": math.inf if moments.singular else float(np.linalg.cond(moments.C)),
        "condition_of_A": math.inf if moments.singular else float(np.linalg.cond(moments.A)),
    }
    for metric, means in (("mspbe", moments), ("val_mspbe", dataset.validation)):
        if means is not None:
            facts[f"starting_{metric}"] = float(means.mspbe(start))
            facts[f"closed_form_{metric}"] = float(means.mspbe(moments.closed_form()))
    return facts


def _show(facts: dict[str, Any]) -> None:
    for name, value in facts.items():
        if isinstance(value, bool):
            value = "yes" if value else "no"
        text = f"{value:.6g}" if isinstance(value, float) else value
        typer.echo(f"{name.replace('_', ' '):<24}{text}")
