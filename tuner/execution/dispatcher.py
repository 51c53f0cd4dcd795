"""The driver's decisions: what runs next, and what each message from a worker changes.

It knows nothing of Ray. A cohort goes out from `next_cohort`, and comes back to `returned`.
"""

import bisect
import dataclasses
import math
import re
import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence

from tuner.config import Params
from tuner.errors import TunerError
from tuner.execution.jobs import Ended, Job, Message, Output, Passes, Saved
from tuner.execution.runner import timeout_reason
from tuner.execution.sizing import Sizer
from tuner.observer import Observer
from tuner.records import Trial
from tuner.result import Result
from tuner.search.confirmation import confirm
from tuner.search.proposer import Proposer
from tuner.search.ranking import losses, ranked, reaches_target
from tuner.store import Writer

TRIES = 3
"""How often a run may lose its worker while it is alone there."""
FIRST_FAILURES = 5


class Dispatcher:
    def __init__(
        self, writer: Writer, sizer: Sizer, observers: Sequence[Observer], *, tested: bool
    ) -> None:
        self.writer, self.sizer, self.observers, self.tested = writer, sizer, observers, tested
        self.stored = stored = writer.stored
        self.sweep = sweep = stored.sweep
        self.reason: str | None = None
        """Why the search is over, once it is."""
        self.in_flight = 0
        trials = stored.trials
        self._proposer = Proposer(sweep, trials, sizer.workers * sizer.largest)
        self._proposed: list[Params] = []
        self._untold: deque[Trial] = deque()
        self._count = len(trials)
        self._next_number = max((trial.number for trial in trials), default=-1) + 1
        self._waiting = deque(trial for trial in trials if trial.state == "running")
        self._alone: deque[Trial] = deque()
        self._crashes: Counter[str] = Counter()
        self._kept = ranked(sweep.objectives, trials)[: sweep.settings.keep_checkpoints]
        self._winner_settled = False
        self._failures: list[Trial] | None = [] if not ranked(sweep.objectives, trials) else None
        self._began = time.monotonic() - stored.clock
        for trial in trials[stored.extended_at :]:
            self._check_target(trial)

    def propose(self) -> None:
        """The slow part of `next_cohort`. Another thread may do it ahead, while results arrive."""
        if self._alone or self._waiting or self._proposed:
            return
        while self._untold:
            self._proposer.tell(self._untold.popleft())
        left = (self.stored.budget or math.inf) - self._count
        timeout = self.sweep.settings.timeout
        if left <= 0:
            self.reason = self.reason or "budget"
        if timeout and self._count and time.monotonic() - self._began >= timeout:
            self.reason = self.reason or "timeout"
        for _ in range(0 if self.reason else self.sizer.size(left, self._count)):
            if (params := self._proposer.ask()) is None:
                self.reason = self.reason or "space"
                break
            self._proposed.append(params)

    def next_cohort(self) -> list[Job]:
        """Empty if nothing can start now; the sweep is over if nothing is in flight either."""
        runs = self._next_runs()
        if not runs and not self.in_flight:
            self._waiting += self._after_search()
            runs = self._next_runs()
        jobs = [self._job(run) for run in runs]
        self.writer.commit()
        self.in_flight += bool(jobs)
        return jobs

    def receive(self, messages: Iterable[Message]) -> None:
        heard: list[Passes | Trial] = []
        for message in messages:
            if isinstance(message, Passes):
                self.writer.passes(message.run, message.first, message.rows)
                heard.append(message)
            elif isinstance(message, Output):
                self.writer.output(message.run, message.text)
            elif isinstance(message, Saved):
                self.writer.checkpoint(message.run, message.checkpoint, message.rows)
            else:
                heard.append(self._end(message))
        self.writer.commit()
        ended = [item for item in heard if isinstance(item, Trial)]
        if ended:
            self.writer.keep_checkpoints(self._checkpoints_to_keep())
        for observer in self.observers:
            for item in heard:
                if isinstance(item, Trial):
                    observer.ended(item)
                else:
                    observer.passes(self.stored.runs[item.run], item.first, item.rows)
        for run in ended:
            self._check_first_failures(run)

    def returned(self, jobs: Sequence[Job], error: str = "", silent_for: float = 0.0) -> None:
        """The cohort is over. Runs that have no outcome lost their worker, because of `error`."""
        self.in_flight -= 1
        runs = [self.stored.runs[job.run.id] for job in jobs]
        limit = self.sweep.settings.trial_timeout
        for run in (run for run in runs if run.state == "running"):
            self._crashes[run.id] += len(jobs) == 1
            if len(jobs) == 1 and limit and silent_for >= limit:
                reason = timeout_reason(limit)
            elif self._crashes[run.id] >= TRIES:
                reason = f"its worker died {TRIES} times: {error}"
            else:
                self._alone.append(run)  # so that it takes no other with it next time
                continue
            failed = dataclasses.replace(run, state="failed", reason=reason)
            self.receive([Ended(failed, self.writer.rows(run.id))])

    def _next_runs(self) -> list[Trial]:
        if self._alone:
            return [self._alone.popleft()]
        if self._waiting:
            size = self.sizer.size(len(self._waiting), None)
            runs = [self._waiting.popleft() for _ in range(size)]
            return [r if r is self.stored.runs.get(r.id) else self.writer.start(r) for r in runs]
        self.propose()
        proposed, self._proposed = [] if self.reason == "target" else self._proposed, []
        first, seed = self._next_number, self.sweep.settings.seed
        self._count += len(proposed)
        self._next_number += len(proposed)
        return [self.writer.start(Trial(n, p, seed)) for n, p in enumerate(proposed, first)]

    def _after_search(self) -> list[Trial]:
        """Confirmation, and then whatever the winner still lacks: its weights or its test score."""
        confirmation, needed = confirm(self.sweep, self.stored.runs)
        if needed or self._winner_settled:
            return needed
        self._winner_settled = True
        result = Result(self.stored)
        if (winner := result.best) is None:
            return []
        folder = self.stored.folder
        again = Trial(winner.number, winner.params, winner.seed, "winner", values=winner.values)
        others_have_weights = any(folder.kept_checkpoint(trial.id) for trial in self._kept)
        holder = next((run for run in (winner, again) if folder.kept_checkpoint(run.id)), None)
        if others_have_weights:
            others = [trial for trial in self._kept if trial.number != winner.number]
            self._kept = [holder or again, *others][: self.sweep.settings.keep_checkpoints]
            self.writer.keep_checkpoints(self._checkpoints_to_keep())
        lacks_test = self.tested and not confirmation and not result.test
        return [again] if lacks_test or (others_have_weights and not holder) else []

    def _job(self, run: Trial) -> Job:
        folder, searching = self.stored.folder, run.phase == "search"
        rows = self.writer.rows(run.id)
        kept = [losses(self.sweep.objectives, trial)[0] for trial in self._kept if trial.values]
        scored = self.tested and run.phase == "winner" and not self.sweep.settings.confirm
        return Job(
            Trial(run.number, run.params, run.seed, run.phase),
            checkpoint=folder.latest_checkpoint(run.id, rows) if rows else None,
            trained=folder.kept_checkpoint(str(run.number)) if scored else None,
            test=scored or (self.tested and run.phase == "final"),
            kept_losses=kept if searching else [] if run.phase == "winner" else None,
        )

    def _end(self, message: Ended) -> Trial:
        run, objectives = message.run, self.sweep.objectives
        if run.phase == "search" and run.state == "complete":
            bisect.insort(self._kept, run, key=lambda t: (losses(objectives, t), t.number))
            del self._kept[self.sweep.settings.keep_checkpoints :]
        # The checkpoint goes first: a trial that is on disk as finished has all that it left.
        if message.checkpoint and run.id in self._checkpoints_to_keep():
            self.writer.checkpoint(run.id, message.checkpoint)
        recorded = self.writer.end(run, message.rows, time.monotonic() - self._began)
        self.sizer.observe(run.seconds)
        if run.phase == "search":
            self._untold.append(recorded)
            self._check_target(recorded)
        return recorded

    def _checkpoints_to_keep(self) -> list[str]:
        return [trial.id for trial in self._kept]

    def _check_target(self, trial: Trial) -> None:
        if reaches_target(self.sweep.objectives, trial):
            self.reason = self.reason or "target"

    def _check_first_failures(self, run: Trial) -> None:
        def kind(trial: Trial) -> str:
            return re.sub(r"[\d.e+-]*\d", "0", (trial.reason or "").partition("\n")[0])

        if self._failures is None:
            return
        self._failures.append(run)
        if run.state != "failed" or kind(run) != kind(self._failures[0]):
            self._failures = None
        elif len(self._failures) == FIRST_FAILURES:
            evidence = Result(self.stored).failure(self._failures[0])
            raise TunerError(f"The first {FIRST_FAILURES} trials all failed alike. {evidence}")
