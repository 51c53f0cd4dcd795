"""Advances runs that go through one learner object on each seed, until each has its outcome."""

import contextlib
import dataclasses
import math
import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trainables import Cohort, Metrics, Params, Spec, states
from tuner.execution.guards import Transcript, deadline
from tuner.execution.jobs import Ended, Job, Message, Output, Passes, Plan, Saved
from tuner.execution.rows import as_row, checked
from tuner.execution.tally import Tally
from tuner.records import State, scalars

Judge = Callable[[int, Mapping[int, float]], Sequence[int]]
"""Given a rung and trials' scores there, the numbers of those that must stop."""


@dataclass(frozen=True)
class Bench:
    """What a worker has for all its runs."""

    plan: Plan
    data: Any
    device: str = "cpu"
    judge: Judge | None = None
    disposable: bool = False
    """The process will be replaced if it exits."""


class Member:
    """One run in a group."""

    def __init__(self, job: Job, params: Params, plan: Plan) -> None:
        self.job = job
        self.params = params
        count = plan.seeds if job.run.phase == "search" else 1
        self.seeds = tuple((job.run.seed + index) % 2**32 for index in range(count))
        saved = states.from_bytes(job.checkpoint) if job.checkpoint else {}
        self.tally = Tally(**saved["tally"]) if saved else Tally.new(plan, count)
        self.states = saved.get("states")
        self.outcome: tuple[State, str | None] | None = None
        self.keepsake: bytes | None = None
        self.test: dict[str, float] | None = None

    def ended(self, plan: Plan, state: State, reason: str | None) -> Ended:
        tally = self.tally
        run = dataclasses.replace(
            self.job.run,
            state=state,
            reason=reason,
            values=tally.values(plan) if state in ("complete", "pruned") else None,
            passes=tally.passes,
            initial=tally.initial,
            test=self.test,
            seconds=round(tally.seconds, 4),
            host=socket.gethostname(),
        )
        return Ended(run, tally.rows, self.keepsake if state == "complete" else None)


@dataclass
class _Lane:
    """The learner on one seed, and the members that it still holds."""

    cohort: Cohort
    members: list[Member]


class Group:
    def __init__(self, bench: Bench, spec: Spec, members: Sequence[Member]) -> None:
        self.bench = bench
        self.plan = bench.plan
        self.spec = spec
        self.live = list(members)
        self.transcript = Transcript()
        self._first = members[0]
        self._passes = self.plan.passes or spec.default_passes(members[0].params) or math.inf
        self._lanes: dict[int, _Lane] = {}
        self._kept_losses = list(members[0].job.kept_losses or ())

    def run(self) -> Iterator[list[Message]]:
        """Yields after each step. If the learner raises, `live` holds those without an outcome."""
        every = self.plan.checkpoint_every or math.inf
        try:
            with self._learner_at_work():
                messages = self._begin()
            saved_at = time.monotonic()
            while self.live:
                yield messages + self.output()
                with self._learner_at_work():
                    messages = self._step()
                    if time.monotonic() - saved_at >= every:
                        messages += self._save()
                        saved_at = time.monotonic()
                messages += self._endings()
        finally:
            with self.transcript.listening():
                for lane in self._lanes.values():
                    lane.cohort.close()
        yield self.output(last=True) + messages

    def output(self, *, last: bool = False) -> list[Message]:
        text = self.transcript.take(last=last)
        return [Output(self._first.job.run.id, text)] if text else []

    @contextlib.contextmanager
    def _learner_at_work(self) -> Iterator[None]:
        """Members share the time, so a limit means the same alone and in a cohort."""
        live, limit, began = self.live, self.plan.trial_timeout, time.perf_counter()
        left = limit and (limit - max(member.tally.seconds for member in live)) * len(live)
        try:
            with self.transcript.listening(), deadline(left, may_exit=self.bench.disposable):
                yield
        finally:
            share = (time.perf_counter() - began) / len(live)
            for member in live:
                member.tally.seconds += share

    def _begin(self) -> list[Message]:
        params = [member.params for member in self.live]
        for index, seed in enumerate(self._first.seeds):
            cohort = self.spec.build(params, self.bench.data, seed, self.bench.device)
            self._lanes[index] = _Lane(cohort, list(self.live))
            if self._first.states:
                cohort.load([member.states[index] for member in self.live])  # type: ignore[index]
        if self._first.states:
            return []
        return self._record(self._gather(lambda cohort: cohort.start()), start=True)

    def _step(self) -> list[Message]:
        reports = self._gather(lambda cohort: cohort.step())
        messages = self._record(reports)
        going: dict[Member, set[int]] = {}
        for member in self.live:
            tally = member.tally
            seeds = {index for index, metrics in reports[member].items() if not metrics.get("done")}
            if tally.diverged:
                member.outcome = "diverged", tally.diverged
            elif not seeds or tally.passes >= self._passes:
                missing = tally.missing()
                member.outcome = ("failed", missing) if missing else ("complete", None)
            else:
                going[member] = seeds
        for member in self._pruned(list(going)):
            del going[member]
        if 0 in self._lanes:
            self._take_results(self._lanes[0], going)
        for index, lane in list(self._lanes.items()):
            staying = [at for at, one in enumerate(lane.members) if index in going.get(one, ())]
            if not staying:
                self._lanes.pop(index).cohort.close()
            elif len(staying) < len(lane.members):
                lane.cohort.keep(staying)
                lane.members = [lane.members[at] for at in staying]
        return messages

    def _gather(
        self, call: Callable[[Cohort], Sequence[Metrics | None] | None]
    ) -> dict[Member, dict[int, Metrics]]:
        reports: dict[Member, dict[int, Metrics]] = {member: {} for member in self.live}
        for index, lane in self._lanes.items():
            given = call(lane.cohort) or [None] * len(lane.members)
            for member, metrics in zip(lane.members, given, strict=True):
                if metrics is not None:
                    reports[member][index] = checked(metrics)
        return reports

    def _record(
        self, reports: Mapping[Member, Mapping[int, Metrics]], *, start: bool = False
    ) -> list[Message]:
        messages: list[Message] = []
        for member, by_seed in reports.items():
            if by_seed:
                row = member.tally.add(self.plan, by_seed, start=start)
                messages.append(Passes(member.job.run.id, member.tally.rows - 1, [row]))
        return messages

    def _pruned(self, members: Sequence[Member]) -> list[Member]:
        rule, judge = self.plan.rule, self.bench.judge
        if not (rule and judge and members and self._first.job.run.phase == "search"):
            return []
        rung = rule.rung(members[0].tally.passes)
        curves = {member: member.tally.curves[rule.objective.name] for member in members}
        judged = {m.job.run.number: m for m in members if curves[m]} if rung else {}
        if not (rung and judged):
            return []
        stopped = [
            judged[n] for n in judge(rung, {n: rule.score(curves[m]) for n, m in judged.items()})
        ]
        for member in stopped:
            member.outcome = "pruned", f"stopped by {rule.settings.type} at pass {rung}"
        return stopped

    def _take_results(self, lane: _Lane, going: Mapping[Member, set[int]]) -> None:
        """Weights and test scores come from the first seed, as its members leave it."""
        leaving = [
            (at, member)
            for at, member in enumerate(lane.members)
            if member.outcome == ("complete", None) or (member in going and 0 not in going[member])
        ]
        loss = {
            member: self.plan.objectives[0].loss(member.tally.values(self.plan)[0])
            for _, member in leaving
            if member.outcome
        }
        count = self.plan.keep_checkpoints
        self._kept_losses = sorted([*self._kept_losses, *loss.values()])[:count]
        for at, member in leaving:
            if member.job.test:
                member.test = scalars(as_row(lane.cohort.test(at) or {}))
            worth = count and (member not in loss or loss[member] <= self._kept_losses[-1])
            if member.job.kept_losses is not None and worth:
                weights = lane.cohort.weights(at)
                state = lane.cohort.state(at) if self.spec.tested else None
                if weights is not None:
                    member.keepsake = states.to_bytes({"weights": weights, "state": state})

    def _save(self) -> Iterator[Message]:
        for member in self.live:
            saved = [
                lane.cohort.state(lane.members.index(member))
                for lane in self._lanes.values()
                if member in lane.members
            ]
            if len(saved) == len(member.seeds) and all(state is not None for state in saved):
                content = states.to_bytes({"tally": vars(member.tally), "states": saved})
                yield Saved(member.job.run.id, member.tally.rows, content)

    def _endings(self) -> list[Message]:
        ended = [m.ended(self.plan, *m.outcome) for m in self.live if m.outcome]
        self.live = [member for member in self.live if not member.outcome]
        return list(ended)
