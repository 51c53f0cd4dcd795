"""Commands that serve sweeps: ui, serve and worker."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from tuner.cli.arguments import remark
from tuner.errors import InputError

Cpus = Annotated[
    int | None, typer.Option(min=0, envvar="TUNER_CPUS", help="CPUs for trials. Default: all.")
]
Gpus = Annotated[
    int | None, typer.Option(min=0, envvar="TUNER_GPUS", help="GPUs for trials. Default: all.")
]


def ui(
    directory: Annotated[
        str | None,
        typer.Argument(metavar="[DIR]", help="A sweep, or a folder of them. Default: ./sweeps."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="Default: 8100, if it is free.")
    ] = None,
) -> None:
    """Watch and steer sweeps in a browser."""
    from tuner.web.local import serve_ui

    def announce(link: str) -> None:
        remark("This link signs you in. Ctrl-C ends the app, and leaves the sweeps running.")
        print(link, flush=True)

    serve_ui(directory, port, announce)


def serve(
    host: Annotated[str, typer.Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    directory: Annotated[Path, typer.Option("--dir", help="Keeps the sweeps.")] = Path("sweeps"),
    sweeps: Annotated[int, typer.Option(min=1, help="The most at once. Others queue.")] = 4,
    workers: Annotated[int | None, typer.Option(min=1, help="The most for one sweep.")] = None,
    max_upload_mb: Annotated[int, typer.Option(min=1, help="For one sweep's files.")] = 400,
    cpus: Cpus = None,
    gpus: Gpus = None,
    ray_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: 6379, if it is free.")
    ] = None,
    node_ip: Annotated[str | None, typer.Option(help="Where workers reach this machine.")] = None,
    address: Annotated[str | None, typer.Option(help="Join this Ray, and start none.")] = None,
    dashboard_url: Annotated[str | None, typer.Option(help="For links to Ray's.")] = None,
) -> None:
    """Run the server that sweeps are submitted to."""
    from tuner.service import server

    if address and (cpus, gpus, ray_port, node_ip) != (None,) * 4:
        raise InputError("--cpus, --gpus, --ray-port and --node-ip cannot go with --address.")
    _log_to_terminal()
    server.serve(
        server.Options(
            host=host,
            port=port,
            directory=directory,
            address=address,
            ray_port=ray_port,
            node_ip=node_ip,
            cpus=cpus,
            gpus=gpus,
            sweeps=sweeps,
            workers=workers,
            max_upload_mb=max_upload_mb,
            dashboard_url=dashboard_url,
        )
    )


def worker(
    address: Annotated[str, typer.Option(help="HOST:PORT, as `tuner serve` prints it.")],
    cpus: Cpus = None,
    gpus: Gpus = None,
    ready_file: Annotated[Path | None, typer.Option(help="Exists while joined.")] = None,
) -> None:
    """Add this machine to a server's cluster. It needs the server's TUNER_TOKEN."""
    from tuner.service.machine import work

    _log_to_terminal()
    work(address, cpus, gpus, ready_file)


def _log_to_terminal() -> None:
    handler, logger = logging.StreamHandler(), logging.getLogger("tuner")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
