"""`tuner report`: one HTML file, and figures for a paper."""

from pathlib import Path
from typing import Annotated

import typer

from tuner.errors import InputError


def report(
    folder: Annotated[
        str | None,
        typer.Argument(metavar="[DIR]", help="The sweep.", show_default="the latest"),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The page to write.", show_default="DIR/report.html"),
    ] = None,
    figures: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            help="Also write the map and the curves as PDF and PNG, and a grid's sensitivity "
            "table as LaTeX and Markdown.",
        ),
    ] = None,
) -> None:
    """Write a sweep's report: one HTML file that works offline."""
    from tuner import store
    from tuner.reporting.page import write_report
    from tuner.result import Result

    result = Result(store.read(store.find(folder)))
    target = out or result.path / "report.html"
    if target.suffix.lower() not in (".html", ".htm") and target.is_file():
        raise InputError(f"{target} exists and is not an HTML file. Choose another name.")
    try:
        write_report(result, target)
        typer.echo(target)
        if figures:
            from tuner.reporting.figures import write_figures

            target = figures
            written = write_figures(result, figures)
            for path in written:
                typer.echo(path)
            if not written:
                typer.echo("This sweep has nothing to draw yet.", err=True)
    except OSError as error:
        raise InputError(f"{target}: cannot be written: {error.strerror or error}.") from None
