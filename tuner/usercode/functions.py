"""A user's function as a learner, whether it yields, returns or reports its metrics."""

import copy
import functools
import inspect
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, ClassVar

from trainables import Failed, Learner, Metrics, Params, SettingError, State
from tuner.report_line import BARE_NUMBER
from tuner.usercode.coroutines import Coroutine
from tuner.usercode.listening import Listener
from tuner.usercode.passes import Passes, flat
from tuner.usercode.tune_classes import read_folder

_EXTRAS = ("seed", "data", "device")

Call = Callable[[Params, Mapping[str, Any]], Any]


def function_learner(
    function: Callable[..., Any], objectives: Sequence[str], axis: str | None
) -> Callable[..., Learner]:
    """Raises `SettingError` if `function` cannot be called as `function(params)`."""
    inline = inspect.isgeneratorfunction(function)
    return functools.partial(_FunctionLearner, _caller(function), inline, objectives, axis)


def _caller(function: Callable[..., Any]) -> Call:
    """How to call `function`, given the parameters and the extras."""
    signature = inspect.signature(function)
    arguments = signature.parameters
    code = getattr(inspect.unwrap(function), "__code__", None)
    name = getattr(function, "__name__", "fit")
    where = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise SettingError("trainable", f"{name}{where} is async. Write it with a plain def.")
    wanted = [extra for extra in _EXTRAS if extra in arguments]
    free = [one for one in arguments.values() if one.name not in wanted]
    slot = next((one for one in free if one.kind is not one.VAR_KEYWORD), None)

    def split(params: Any, extras: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        named = {
            extra: extras[extra]
            for extra in wanted
            if extras[extra] is not None or arguments[extra].default is inspect.Parameter.empty
        }
        if slot is not None and slot.kind in (slot.POSITIONAL_OR_KEYWORD, slot.KEYWORD_ONLY):
            by_name = slot.kind is slot.KEYWORD_ONLY or slot.name != next(iter(arguments))
            if by_name:
                return [], {slot.name: params, **named}
        return [params] if slot else [], named

    def call(params: Params, extras: Mapping[str, Any]) -> Any:
        positional, named = split(params, extras)
        return function(*positional, **named)

    try:
        positional, named = split({}, dict.fromkeys(_EXTRAS, 0))
        signature.bind(*positional, **named)
        # A function written for `wandb.agent` takes nothing, and reads `wandb.config`.
        if slot is None and not (code and "wandb" in (*code.co_names, *code.co_freevars)):
            raise TypeError("it has no argument for the parameters")
    except TypeError as error:
        raise SettingError(
            "trainable",
            f"cannot call {name}{signature}{where}: {error}. Write {name}(params), which gets the"
            " parameters as one dict; it may also take seed, data and device.",
        ) from None
    return call


class _FunctionLearner(Learner):
    """The function runs in a thread, which pauses at each pass wherever it is reported.

    A generator pauses by itself, so it saves the thread. Only one at a time may: `with
    torch.no_grad(): yield` would otherwise switch off the gradients of those that share its thread.
    """

    _inline_taken: ClassVar[bool] = False

    def __init__(
        self, call: Call, inline: bool, objectives: Sequence[str], axis: str | None, *args: Any
    ) -> None:
        super().__init__(*args)
        self._call = call
        self._objectives = objectives
        self._passes = Passes(objectives, axis)
        self._listener = Listener(self.params, self._log)
        self._ended = False
        self._stages = self._run()
        self._thread: Coroutine | None = None
        if inline and not _FunctionLearner._inline_taken:
            _FunctionLearner._inline_taken = True
        else:
            self._thread = Coroutine(self._run_in_thread)

    def step(self) -> Metrics | None:
        if not self._passes.ready and not self._ended:
            with self._listener:
                running = self._thread.resume() if self._thread else next(self._stages, False)
            if not running or self._listener.tune.done:
                self._ended = True
                self._passes.finish()
        return self._passes.ready.popleft() if self._passes.ready else None

    def weights(self) -> State | None:
        checkpoint = self._listener.tune.checkpoint
        return read_folder(checkpoint) if checkpoint else None

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._listener.close)
            stack.enter_context(self._listener)
            if self._thread:
                self._thread.stop()
            else:
                _FunctionLearner._inline_taken = False
                self._stages.close()

    def _log(self, metrics: Mapping[str, Any], step: int | None) -> None:
        self._passes.add(flat(metrics, self._objectives), step)
        if self._thread and (self._passes.ready or self._listener.tune.done):
            self._thread.pause()

    def _run_in_thread(self) -> None:
        assert self._thread is not None
        self._listener.bind_thread()
        try:
            for _ in self._stages:
                self._thread.pause()
        finally:
            self._stages.close()

    def _run(self) -> Generator[bool, None, None]:
        """Calls the function, and yields whenever that has."""
        extras = {"seed": self.seed, "data": self.data, "device": self.device}
        try:
            result = self._call(copy.deepcopy(dict(self.params)), extras)
            if isinstance(result, Iterator):
                result = yield from self._follow(result)
        except SystemExit as leaving:
            if leaving.code not in (0, None):
                raise Failed(f"the function called sys.exit({leaving.code!r})") from None
            result = None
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
                self._passes.pending.update(row)
                self._passes.end_pass()
                yield True
        finally:
            getattr(results, "close", lambda: None)()

    def _as_row(self, result: Any) -> dict[str, Any] | None:
        if hasattr(result, "__float__"):
            result = {BARE_NUMBER: result}
        elif isinstance(result, tuple | list) and len(result) == len(self._objectives):
            result = dict(zip(self._objectives, result, strict=True))
        return flat(result, self._objectives) if isinstance(result, Mapping) else None


def _not_metrics(verb: str, result: Any) -> str:
    return f"the function {verb} a {type(result).__name__}, not a dict of metrics or a number"
