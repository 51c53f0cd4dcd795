"""Advances the runs that go through one learner object, and saves, ends or releases each."""

import contextlib
import dataclasses
import math
import operator
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from trainables import Cohort, Failed, Spec
from tuner import usercode
from tuner.metrics.rows import as_row, finite
from tuner.metrics.tracker import Outcome
from tuner.records import scalars
from tuner.usercode import lifecycle
from tuner.usercode.run_context import RunContext, building_for, with_trial_dir
from tuner.worker.active_run import ActiveRun
from tuner.worker.context import WorkerContext
from tuner.worker.files import SweepFolderError
from tuner.worker.messages import Finished, Notice, Output, Saved
from tuner.worker.output import Transcript
from tuner.worker.watchdog import TICK_SECONDS

Result = TypeVar("Result")

_MAY_STEP = operator.attrgetter("may_step")
_NO_LIMIT = contextlib.nullcontext()


class CohortRunner:
    """If a method raises, `runs` holds the runs that have not been reported as finished."""

    def __init__(self, context: WorkerContext, spec: Spec, runs: Sequence[ActiveRun]) -> None:
        self.runs = list(runs)
        self.transcript = Transcript()
        self.in_learner = False
        """A call into the learner is under way, which may be interrupted."""
        self.can_save = False
        self._context, self._setup, self._spec = context, context.setup, spec
        self._target = context.setup.target(runs[0].order.learner)
        self._cohort: Cohort | None = None
        self._saved_at = time.monotonic()

    @property
    def may_step(self) -> bool:
        return any(map(_MAY_STEP, self.runs))

    @property
    def is_abandoned(self) -> bool:
        """True if the driver wants every run back, and none would be saved after this pass."""
        # A resumable function may be saving itself. A program is asked to stop by a signal.
        saves = self.can_save or (self._target.resumable and self._target.trainable is not None)
        useless = ("stop",) if saves and self._cohort else ("stop", "pause")
        return all(run.request in useless for run in self.runs)

    def begin(self) -> None:
        """Build the learner, and load its checkpoints or else record its pass 0."""
        first = self.runs[0]
        if first.order.trained and self._test_without_training(first):
            return
        loaded = bool(first.checkpoint) and self._load()
        if not loaded:
            self._build()
        self._start_tracking(loaded=loaded)

    def _start_tracking(self, *, loaded: bool) -> None:
        """Start to track the runs of a learner that has just been built."""
        resumes_itself = self._target.resumable and not loaded
        saved_pass = self._hosted.checkpoint_pass() if resumes_itself else None
        for run in self.runs:
            run.begin(loaded=loaded, resumes_after=saved_pass)
        if not loaded:
            starts = self._call(self._learner.start) or [None] * len(self.runs)
            for run, metrics in zip(self.runs, starts, strict=True):
                if metrics is not None:
                    self._context.reports += run.record(metrics, start=True)
        self._end_finished_runs()

    def step(self) -> None:
        """Do one pass for every run. Then save those that go on, if a checkpoint is due."""
        if reply := self.runs[0].reply:
            self.runs[0].reply = None
            self._call(self._hosted.answer, reply)
        if self.runs[0].is_due_to_change:
            self._change_values()
            return
        results = self._call(self._learner.step)
        for run, metrics in zip(self.runs, results, strict=True):
            self._context.reports += run.record(metrics)
        self._end_finished_runs()
        if time.monotonic() - self._saved_at >= self._setup.checkpoint_every:
            for run in self.runs:
                self._save(run)
            self._saved_at = time.monotonic()
        if self._target.changes_values and self._target.trainable is None and not self.may_step:
            self._suspend()  # A program would go on while the driver's order is on its way.

    def _change_values(self) -> None:
        """Follow the schedule just as a fork does: save, build with the new values, and load."""
        from trainables import states

        (run,) = self.runs
        self._suspend()
        state = self._call(self._learner.state, 0) if self.can_save else None
        if state is None and not self._target.resumable:
            raise Failed(f"its values cannot change, as {self._spec.name} gave no state to save")
        saved = None if state is None else states.to_bytes(state)
        self._close()
        run.order = dataclasses.replace(run.order, history=run.tracker.history, checkpoint=None)
        run.move_to(run.tracker.step)
        self._build(in_same_folder=True)
        if saved:
            self._call(self._learner.load, [states.from_bytes(saved)])
        self._start_tracking(loaded=bool(saved))

    def _suspend(self) -> None:
        """Stop code that saves by itself, so that its folder is at rest."""
        if self._cohort and self._target.resumable:
            with self.transcript:
                for metrics in self._hosted.suspend():
                    self._context.reports += self.runs[0].record(metrics)

    def follow_requests(self) -> None:
        """Save and release the runs that the driver has asked for."""
        leaving = [run for run in self.runs if run.request]
        pausing = [run for run in leaving if run.request == "pause"]
        if pausing:
            self._suspend()
        for run in self.runs:
            if run.save_requested or (run in pausing and self.can_save):
                self._save(run)
        self.release({run: Finished(run.id) for run in leaving})

    def release(self, leaving: dict[ActiveRun, Finished]) -> None:
        """Take these runs out of the learner, and then report them as finished."""
        if not leaving:
            return
        staying = [at for at, run in enumerate(self.runs) if run not in leaving]
        written: Sequence[str] = ()
        attributes = None
        if self._cohort and staying:
            self._cohort.keep(staying)
        elif cohort := self._cohort:
            self._close()
            code = lifecycle.hosted(cohort)
            written, attributes = code.written_files(), code.user_attrs()
        self._send_output(last=not staying)
        self.runs = [self.runs[at] for at in staying]
        for run, report in leaving.items():
            if run.folder:
                complete = report.outcome and report.outcome.state == "complete"
                wanted = complete or (not report.outcome and run.request != "stop")
                staged = (
                    self._context.files.stage_folder(run.folder, at_rest=True) if wanted else None
                )
                has_files = self._context.files.close_folder(run.folder)
                report = dataclasses.replace(
                    report,
                    folder=staged,
                    has_files=has_files,
                    written=written,
                    user_attrs=attributes,
                )
            self._context.reports.append(report)

    def _build(self, *, in_same_folder: bool = False) -> None:
        first = self.runs[0]
        with contextlib.ExitStack() as stack:
            if not usercode.is_built_in(self._target):
                for run in () if in_same_folder else self.runs:
                    keep = self._target.resumable or bool(run.checkpoint)
                    run.folder = self._context.files.open_folder(run.id, keep=keep)
                assert first.folder
                wandb = self._setup.wandb.options(first.id) if self._setup.wandb else None
                # W&B's helper process ends with its run, so no two runs may share a process.
                isolate = first.order.isolate or (bool(wandb) and self._spec.cohort_size is None)
                run_context = RunContext(first.id, first.folder, isolate, wandb)
                stack.enter_context(building_for(run_context))
            # The code's context names one folder, but each member of a cohort has its own.
            members = [
                with_trial_dir(run.params, run.folder) if run.folder else run.params
                for run in self.runs
            ]
            context = self._context
            data = context.data[first.order.learner, first.order.task]
            self._cohort = self._call(
                self._spec.build, members, data, first.order.seed, context.device
            )
        self.can_save = lifecycle.can_save(self._cohort)

    def _close(self) -> None:
        cohort, self._cohort = self._cohort, None
        if cohort:
            with self.transcript:
                cohort.close()

    def _read(self, name: str) -> dict[str, Any]:
        from trainables import states

        with self._context.files.fetch(name) as path:
            saved: dict[str, Any] = states.load(path)
        return saved

    def _load(self) -> bool:
        """Go on from the checkpoints. False means that the run must start again instead."""
        self._build()
        try:
            saved = [self._read(run.checkpoint or "") for run in self.runs]
            states = [self._state_in(*pair) for pair in zip(saved, self.runs, strict=True)]
            self._call(self._learner.load, states)
        except SweepFolderError:
            raise
        except Exception as error:
            if self.runs[1:]:
                raise
            (run,) = self.runs
            cause = f"{type(error).__name__}: {error}"[:300]
            notice = f"Run {run.id} starts again, as its checkpoint cannot be loaded ({cause})."
            self._context.reports.append(Notice(notice))
            self._close()
            run.checkpoint = None
            run.move_to(0)
            return False
        for content, run in zip(saved, self.runs, strict=True):
            run.seconds = content.get("seconds", 0.0)
        return True

    def _state_in(self, saved: dict[str, Any], run: ActiveRun) -> Any:
        """A checkpoint of format 1 has a state for each of its trial's seeds."""
        if "states" not in saved:
            return saved["state"]
        offset = 0 if run.order.trial is None else run.order.seed - self._setup.first_seed
        return saved["states"][offset % 2**32]

    def _save(self, run: ActiveRun) -> None:
        rows, files, staged = len(run.tracker.history), self._context.files, None
        requested, run.save_requested = run.save_requested, False
        if self._cohort and self.can_save and rows != run.saved_rows:
            try:
                with self.transcript:
                    state = self._cohort.state(self.runs.index(run))
                if state is not None:
                    staged = files.stage_state({"state": state, "seconds": run.seconds})
                    run.saved_rows = rows
            except SweepFolderError:
                raise
            except Exception as error:
                notice = f"{self._spec.name} cannot be saved, so it cannot resume: {error}"
                self._context.reports.append(Notice(notice[:300]))
        lasting = run.folder if (staged or self._target.resumable) and not run.request else None
        folder = files.stage_folder(lasting, at_rest=False) if lasting else None
        if staged or folder or requested:
            self._context.reports.append(Saved(run.id, rows, staged, folder))

    def _end_finished_runs(self) -> None:
        ending = [run for run in self.runs if run.tracker.done or run.tracker.diverged]
        if not ending:
            self._send_output(last=False)
            return
        capped = ending[0].tracker.capped and not ending[0].tracker.diverged
        late_metrics = (self._call(self._hosted.wind_down) if capped else None) or {}
        overran = late_metrics.get("done") is False
        if late_metrics.keys() - {"done"}:
            self._context.reports += ending[0].record({**late_metrics, "pass": 0})
        outcomes = {run: run.tracker.outcome() for run in ending}
        objective, count = self._setup.rules.objectives[0], self._setup.keep_checkpoints
        losses = {
            run: objective.loss(values[0])
            for run, outcome in outcomes.items()
            if run.order.keep_weights == "if good" and outcome.state == "complete"
            if (values := run.tracker.values())
        }
        kept = sorted([*self._context.kept_losses, *losses.values()])[:count]
        self._context.kept_losses = kept
        leaving = {}
        for run, outcome in outcomes.items():
            weights = test = None
            if outcome.state == "complete":
                good = run in losses and count and losses[run] <= kept[-1]
                if good or (count and run.order.keep_weights == "always"):
                    weights = self._stage_weights(run)
                test = self._test(run) if run.order.test else None
            outcome = dataclasses.replace(outcome, test=test, seconds=run.seconds)
            leaving[run] = Finished(run.id, outcome, weights=weights, overran=overran)
        self.release(leaving)

    def _stage_weights(self, run: ActiveRun) -> str | None:
        at = self.runs.index(run)
        weights = self._call(self._learner.weights, at)
        if weights is None:
            return None
        state = None
        if self._spec.tested:
            state = self._call(self._learner.state, at)
        return self._context.files.stage_state({"weights": weights, "state": state})

    def _test(self, run: ActiveRun) -> dict[str, float]:
        scores = self._call(self._learner.test, self.runs.index(run))
        return finite(scalars(as_row(scores or {})))

    def _test_without_training(self, run: ActiveRun) -> bool:
        """Score the state that an earlier run kept. False means that it must be trained again."""
        try:
            if (state := self._read(run.order.trained or "")["state"]) is None:
                return False
            run.move_to(math.inf)
            self._build()
            self._call(self._learner.load, [state])
        except Exception:
            self._close()
            run.move_to(0)
            return False
        self.release({run: Finished(run.id, Outcome("complete", test=self._test(run)))})
        return True

    def _send_output(self, *, last: bool) -> None:
        if text := self.transcript.take(last=last):
            self._context.reports.append(Output([run.id for run in self.runs], text))

    def _call(self, method: Callable[..., Result], *arguments: Any) -> Result:
        """Call into the learner, with its output captured and its time counted.

        The runs share the time, so that a limit means the same alone and in a cohort.
        """
        runs, clock, began = self.runs, self._context.time_limit, time.perf_counter()
        awake = clock.awake if clock else 0
        try:
            with self.transcript, self._time_limit():
                self.in_learner = True
                try:
                    return method(*arguments)
                finally:
                    self.in_learner = False
        finally:
            seconds = time.perf_counter() - began
            if clock:
                seconds = min(seconds, clock.awake - awake + 2 * TICK_SECONDS)
            for run in runs:
                run.seconds += seconds / len(runs)

    def _time_limit(self) -> contextlib.AbstractContextManager[None]:
        if (clock := self._context.time_limit) is None:
            return _NO_LIMIT
        spent = max(sum(one.seconds for one in run.siblings) for run in self.runs)
        return clock.of(((self._setup.trial_timeout or 0) - spent) * len(self.runs))

    @property
    def _learner(self) -> Cohort:
        assert self._cohort is not None
        return self._cohort

    @property
    def _hosted(self) -> lifecycle.HostedCode:
        return lifecycle.hosted(self._learner)
