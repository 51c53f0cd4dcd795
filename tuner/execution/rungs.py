"""The early-termination board as an actor, so that trials on different workers see each other."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import ray

from tuner.records import Trial
from tuner.search.pruning import Board, Rule


class EarlyTermination:
    def __init__(self, board: Board) -> None:
        self.board = board

    def judge(self, rung: int, scores: Mapping[int, float]) -> list[int]:
        return self.board.judge(rung, scores)


@contextlib.contextmanager
def shared_board(rule: Rule | None, earlier: Iterable[Trial]) -> Iterator[Any]:
    """If the actor is killed it starts again without this run's scores, and so prunes less."""
    if rule is None:
        yield None
        return
    board = Board(rule)
    board.replay(earlier)
    here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}  # workers' nodes may die
    remote = ray.remote(num_cpus=0, max_restarts=-1, max_task_retries=-1, label_selector=here)
    handle: Any = remote(EarlyTermination).remote(board)
    try:
        yield handle
    finally:
        ray.kill(handle)
