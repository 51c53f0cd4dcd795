"""Runs a cohort's jobs in this process. Workers and `tuner run` share this one code path."""

import contextlib
import dataclasses
import pkgutil
import sys
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from trainables import Diverged, Failed, SettingError, Spec, states
from tuner import usercode
from tuner.execution.group import Bench, Group, Member
from tuner.execution.guards import TimedOut, users_traceback
from tuner.execution.jobs import Ended, Job, Message
from tuner.execution.rows import as_row
from tuner.records import State, scalars

_LONGEST_REASON = 2000


class Runner:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self._specs: dict[int, Spec] = {}

    def run(self, jobs: Sequence[Job]) -> Generator[list[Message], None, None]:
        """Yields each step's messages, and none before a group, whose steps may take any time.

        Every job gets its `Ended`, whatever its learner raises.
        """
        groups: dict[Any, tuple[Spec, list[Member]]] = {}
        for job in jobs:
            params = dict(job.run.params)
            targets = self.bench.plan.targets
            names = [target.trainable for target in targets]
            index = names.index(params.pop("trainable")) if len(targets) > 1 else 0
            member = Member(job, params, self.bench.plan)
            try:
                spec = self._spec(index)
                if job.trained:
                    yield [self._score(spec, member, job.trained)]
                else:
                    groups.setdefault(_group_key(spec, member), (spec, []))[1].append(member)
            except (Exception, SystemExit) as error:
                yield [member.ended(self.bench.plan, *_outcome(error, self.bench))]
        for spec, members in groups.values():
            yield []
            yield from self._run_group(Group(self.bench, spec, members))

    def import_code(self) -> None:
        """Data can be unpickled only after its class's module. Errors wait for their trials."""
        for index in range(len(self.bench.plan.targets)):
            with contextlib.suppress(Exception, SystemExit):
                self._spec(index)

    def _spec(self, index: int) -> Spec:
        """Imports the learner too, so that no trial's time limit pays for it."""
        if index not in self._specs:
            spec = usercode.resolve(self.bench.plan.targets[index])
            if isinstance(spec.learner, str):
                spec = dataclasses.replace(spec, learner=pkgutil.resolve_name(spec.learner))
            self._specs[index] = spec
        return self._specs[index]

    def _run_group(self, group: Group) -> Iterator[list[Message]]:
        together = len(group.live) > 1
        try:
            yield from group.run()
        except (Exception, SystemExit, TimedOut) as error:
            if together:
                # There is no telling whose fault it was, so each goes again by itself.
                for member in group.live:
                    yield from self.run([member.job])
                return
            if not isinstance(error, Diverged | Failed):
                with group.transcript.listening():
                    sys.stderr.write(users_traceback(error))
            outcome = _outcome(error, self.bench)
            yield [*group.output(last=True), group.live[0].ended(self.bench.plan, *outcome)]

    def _score(self, spec: Spec, member: Member, trained: bytes) -> Message:
        cohort = spec.build([member.params], self.bench.data, member.seeds[0], self.bench.device)
        try:
            cohort.load([states.from_bytes(trained)["state"]])
            test = scalars(as_row(cohort.test(0) or {}))
        finally:
            cohort.close()
        return Ended(dataclasses.replace(member.job.run, state="complete", test=test), rows=0)


def _group_key(spec: Spec, member: Member) -> Any:
    """Runs with equal keys can go through one kernel call."""
    if spec.cohort_size is None:
        return member
    params = spec.resolve(member.params)
    shared = [repr(params[p.name]) for p in spec.parameters or () if p.shared]
    passes = spec.default_passes(member.params)
    return spec.name, member.job.run.phase, member.seeds, member.tally.rows, passes, *shared


def _outcome(error: BaseException, bench: Bench) -> tuple[State, str]:
    if isinstance(error, TimedOut):
        return "failed", timeout_reason(bench.plan.trial_timeout or 0)
    ours = isinstance(error, Diverged | Failed | SettingError)
    reason = str(error) if ours else f"{type(error).__name__}: {error}".removesuffix(": ")
    return "diverged" if isinstance(error, Diverged) else "failed", reason[:_LONGEST_REASON]


def timeout_reason(limit: float) -> str:
    return f"timed out: it ran past trial_timeout ({limit:g} s)"
