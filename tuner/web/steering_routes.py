"""The routes that steer a sweep. Each answers once its command is in the sweep's log."""

from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, Path

from tuner.study.commands import Add, Change, Command, Receipt, Retry, StopTrial


def steering_routes(send: Callable[[str, Command], Receipt]) -> APIRouter:
    router = APIRouter()

    @router.post("/{name}/trials/{number}/stop")
    def stop_trial(name: str, number: Annotated[int, Path(ge=0)]) -> Receipt:
        """End one trial. The sweep goes on."""
        return send(name, StopTrial(trial=number))

    @router.post("/{name}/add")
    def add(name: str, command: Add) -> Receipt:
        """Run a configuration next. It counts towards the budget."""
        return send(name, command)

    @router.post("/{name}/change")
    def change(name: str, command: Change) -> Receipt:
        """Change the budget, the workers or parameters."""
        return send(name, command)

    @router.post("/{name}/retry")
    def retry(name: str, command: Retry | None = None) -> Receipt:
        """Run failed trials again."""
        return send(name, command or Retry())

    return router
