"""A user's function as a learner, whether it yields, returns or reports its metrics."""

import copy
import functools
import inspect
import os
import reprlib
import threading
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from trainables import Failed, Learner, Metrics, State
from tuner import report_line
from tuner.report_line import BARE_NUMBER
from tuner.usercode import lifecycle
from tuner.usercode.coroutines import Coroutine
from tuner.usercode.passes import PassCollector, flat
from tuner.usercode.report_router import ReportRouter
from tuner.usercode.run_scope import RunScope
from tuner.usercode.signatures import Call, caller
from tuner.usercode.target import Target
from tuner.usercode.tune_session import TuneSession


def function_learner(function: Callable[..., Any], target: Target) -> Callable[..., Learner]:
    """Raises `SettingError` if `function` cannot be called as `function(params)`."""
    inline = inspect.isgeneratorfunction(function)
    return functools.partial(FunctionLearner, caller(function), inline, target)


class FunctionLearner(Learner, lifecycle.HostedCode):
    """The function runs in a thread, which pauses at each pass wherever it is reported.

    A generator pauses by itself, so it saves the thread. Only one at a time may: `with
    torch.no_grad(): yield` would otherwise switch off the gradients of those that share its thread.
    """

    _inline_taken: ClassVar[bool] = False

    def __init__(self, call: Call, inline: bool, target: Target, *args: Any) -> None:
        super().__init__(*args)
        assert RunScope.current is not None
        self._scope, self._pid = RunScope.current, os.getpid()
        self._call = call
        self._objectives = target.objectives
        self._passes = PassCollector(target.objectives, target.step)
        self._recording = threading.RLock()
        self._tune = TuneSession(self._scope.run, self._log_from_tune)
        self._earlier_passes = (target.resumable and self.checkpoint_pass()) or 0
        self._router = ReportRouter(self.params, self._log, self._tune, self._scope.run.wandb)
        self._ended = self._tune_done = self._routing = False
        self._error: Exception | None = None
        self._stages = self._run()
        self._thread: Coroutine | None = None
        self._holds_inline = inline and not FunctionLearner._inline_taken
        if self._holds_inline:
            FunctionLearner._inline_taken = True
        else:
            self._thread = Coroutine(self._run_in_thread)

    def step(self) -> Metrics | None:
        # The function may pause for a pass that was handed over while it was still running.
        while not self._passes.ready and not self._ended:
            self._advance()
        if self._passes.ready:
            return self._passes.ready.popleft()
        if self._error is not None:
            raise self._error
        return None

    def wind_down(self) -> Metrics | None:
        return lifecycle.run_to_end(self)

    def suspend(self) -> Sequence[Metrics]:
        self._stop()
        self._scope.children.end()
        self._read_children(surely=True)
        self._passes.settle()
        rows = [row for row in self._passes.ready if "pass" not in row]
        self._passes.ready.clear()
        self._tune.checkpoint.discard_staged()
        return rows

    def checkpoint_pass(self) -> int | None:
        return self._tune.checkpoint.saved_pass()

    def weights(self) -> State | None:
        return self._tune.checkpoint.read()

    def close(self) -> None:
        try:
            self._stop()
        finally:
            self._router.close(failed=not isinstance(self._error, lifecycle.Pruned | None))

    def _advance(self) -> None:
        """Run the function until it pauses, a pass is ready or it has ended."""
        self._route(True)
        try:
            if self._thread:
                alive = self._thread.resume(self._has_pass_from_child)
            else:
                alive = next(self._stages, False)
            if not alive or self._tune_done:
                self._ended = True
                self._passes.finish()
        except Exception as error:
            # The passes that its threads and children reported come before the error.
            self._ended, self._error = True, error
            self._read_children(surely=True)
        finally:
            self._route(self._thread is not None and self._thread.running)

    def _stop(self) -> None:
        self._ended = True
        self._route(True)
        try:
            if self._thread:
                self._thread.stop(self._recording, self._scope.children.end)
            elif self._holds_inline:
                self._holds_inline = FunctionLearner._inline_taken = False
                self._stages.close()
        finally:
            self._route(False)

    def _route(self, here: bool) -> None:
        if here and not self._routing:
            self._router.__enter__()
        elif self._routing and not here:
            self._router.__exit__()
        self._routing = here

    def _has_pass_from_child(self) -> bool:
        """Say whether to hand over a pass while the function goes on, waiting for its child.

        Beside another run it may not go on, since it would do so in that run's scope.
        """
        self._read_children()
        return bool(self._passes.ready) and RunScope.live == 1

    def _read_children(self, surely: bool = False) -> None:
        if self._scope.child_reports.exist(surely):
            with self._recording:
                for message in self._scope.child_reports.read():
                    row = flat(message.get("metrics", {}), self._objectives)
                    self._passes.add(row, message.get("step"))

    def _log_from_tune(self, metrics: Mapping[str, Any], has_checkpoint: bool) -> None:
        self._log(metrics, None, has_checkpoint, bool(metrics.get("done")))

    def _log(
        self,
        metrics: Mapping[str, Any],
        step: int | None,
        has_checkpoint: bool = False,
        done: bool = False,
    ) -> None:
        if os.getpid() != self._pid:
            report_line.send("tuner", metrics=metrics, step=step)
            return
        # A stop waits for this lock, so a pass and its checkpoint are kept or lost together.
        with self._recording:
            self._read_children()
            self._passes.add(flat(metrics, self._objectives), step)
            if has_checkpoint:
                self._tune.checkpoint.commit(self._earlier_passes + self._passes.count)
        self._tune_done |= done
        if self._thread and (self._passes.ready or self._tune_done):
            self._thread.pause()

    def _run_in_thread(self) -> None:
        assert self._thread is not None
        self._router.bind_thread()
        try:
            for _ in self._stages:
                self._thread.pause()
        finally:
            self._stages.close()

    def _run(self) -> Generator[bool, None, None]:
        """Calls the function, and yields whenever that has."""
        extras = {"seed": self.seed, "data": self.data, "device": self.device}
        extras["trial_dir"] = self._scope.run.folder
        try:
            result = self._call(copy.deepcopy(dict(self.params)), extras)
            if isinstance(result, Iterator):
                result = yield from self._follow(result)
        except SystemExit as leaving:
            if leaving.code not in (0, None):
                raise Failed(f"the function called sys.exit({leaving.code!r})") from None
            result = None
        self._read_children(surely=True)
        if result is None:
            return
        row = self._as_row(result)
        if row is not None:
            self._passes.add(row)
        elif not self._passes.count and not self._passes.pending:
            raise Failed(_not_metrics("returned", result))

    def _follow(self, results: Iterator[Any]) -> Generator[bool, None, Any]:
        try:
            while True:
                try:
                    result = next(results)
                except StopIteration as end:
                    return end.value
                row = self._as_row(result)
                if row is None:
                    raise Failed(_not_metrics("yielded", result))
                self._read_children()
                self._passes.pending.update(row)
                self._passes.end_pass()
                yield True
        finally:
            getattr(results, "close", lambda: None)()

    def _as_row(self, result: Any) -> dict[str, Any] | None:
        if type(result) is dict:
            return flat(result, self._objectives)
        if hasattr(result, "__float__"):
            result = {BARE_NUMBER: result}
        elif isinstance(result, tuple | list) and len(result) == len(self._objectives):
            result = dict(zip(self._objectives, result, strict=True))
        return flat(result, self._objectives) if isinstance(result, Mapping) else None


def _not_metrics(verb: str, result: Any) -> str:
    what = f"a {type(result).__name__}, not a dict of metrics or a number"
    return f"the function {verb} {what}: {reprlib.repr(result)}"
