"""The sampler and the scheduler of `method: auto`, which share one outlook."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ContextDecorator
from dataclasses import dataclass

import numpy as np
from threadpoolctl import ThreadpoolController

from tuner.config import Params
from tuner.records import Trial
from tuner.search.auto import candidates
from tuner.search.auto.assessor import Assessor
from tuner.search.auto.encoding import Floats
from tuner.search.auto.outlook import Option, Outlook, Situation
from tuner.search.auto.refinement import Neighbourhood, trainings_for
from tuner.search.auto.scores import rungs_of
from tuner.search.defaults import guesses_in_range
from tuner.search.ranking import ranked
from tuner.search.repeats import SeedEvidence, mirrors, proves_a_mirror
from tuner.search.schedulers import Decision, GoOn, Pause, Stop
from tuner.search.spending import Spending
from tuner.store import SweepState, events

_FIRST_TRIALS = 5
_OPENING_SHARE = 0.15
_EXPLORE_EVERY = 4
_HOPELESS = 0.01
_MAX_PAUSED = 16
_FEWEST_TRAININGS_FOR_REPEATS = 8
WIDE = 128
"""With more trials than this at once, one driver has no time to weigh each new trial by itself."""
_LAG_SHARE = 1 / 16
_SPARE_POINTS, _POINTS_NEARBY = 4, 64
_JUDGED_TOGETHER = 80

# The matrices are small. More threads would only take cores from the trials.
_one_thread: ContextDecorator = ThreadpoolController().wrap(limits=1, user_api="blas")


@dataclass(frozen=True)
class Client:
    """What the search must know of the study that runs it."""

    can_pause: bool
    spending: Spending
    width: Callable[[], int]
    """How many trials run at once."""
    is_open: Callable[[], bool]
    """Whether neither the timeout, the target nor `patience` has ended the search."""
    time_left: Callable[[], float]
    """The time until the timeout, as a multiple of the time so far."""
    log: Callable[[events.Event], None]


class AutoSearch:
    """Always spends the next passes where they are expected to gain the most."""

    def __init__(self, state: SweepState, client: Client) -> None:
        self._state, self._client, self._spending = state, client, client.spending
        self._built: tuple[object, Assessor] | None = None
        self._granted: dict[int, float] = {}
        """The step up to which each trial has been told to go on."""
        self._at_a_rung: dict[int, Trial] = {}
        """The trials whose last value has crossed a rung, and that have not been let past it."""
        self._batch: dict[int, Trial] = {}
        """In a wide search, those of them that one outlook judges."""
        self._repeats_weighed_by: Outlook | None = None
        self._shared_points: tuple[Floats, Iterator[Floats]] | None = None
        self._new: tuple[object, tuple[float, Floats]] | None = None
        self._near: tuple[object, Neighbourhood | None] | None = None

    @_one_thread
    def propose(self, number: int) -> Iterator[Params]:
        state, assessor = self._state, self._assessor
        index, situation = len(state.by_number), self._situation()
        rng = np.random.default_rng([state.sweep.settings.seed, index, 1])
        if not index and not state.imported:
            return iter([state.sweep.space.middle(guesses_in_range(state.sweep))])
        if near := self._neighbourhood():
            return map(assessor.encoding.decode, self._refinements(near, rng))
        explores = index % _EXPLORE_EVERY == 0 and situation.left > 3 and self._rungs[1:]
        points: Iterable[Floats]
        if self._is_wide:
            points = self._among_many(rng, explores=bool(explores and situation.staged))
        elif self._is_opening():
            points = self._spread_out(rng)
        elif explores and situation.staged:
            points = self._outlook().to_explore(self._pending_points(), rng)
        else:
            points = self._best_new()[1]
        return map(assessor.encoding.decode, points)

    @_one_thread
    def repeat(self) -> Trial | None:
        """Return a contender whose run on a further seed is worth more than a new trial."""
        state, situation = self._state, self._situation()
        if self._is_opening() or state.sweep.settings.across_tasks or state.sweep.objectives[1:]:
            return None
        if self._is_wide:
            weighed_by, self._repeats_weighed_by = self._repeats_weighed_by, self._outlook()
            if weighed_by is self._repeats_weighed_by:
                return None
        evidence = SeedEvidence.of(state)
        if evidence.seed_is_idle or situation.total < _FEWEST_TRAININGS_FOR_REPEATS:
            return None
        under_way = {trial.repeats for trial in state.unfinished.values() if not trial.paused}
        offers = [pair for pair in self._outlook().to_repeat if pair[1].number not in under_way]
        if not offers or (under_way - {None} and not evidence.differing):
            return None
        if not evidence.differing and evidence.repeats < 2 and self._must_measure_noise(situation):
            return ranked(state.sweep.objectives, state.by_number.values())[0]
        rate, trial = max(offers, key=lambda pair: pair[0])
        return trial if rate > self._best_new()[0] else None

    def observe(self, trial: Trial) -> None:
        self._assessor.observe(trial, self._lag)
        self._at_a_rung.pop(trial.number, None)
        self._batch.pop(trial.number, None)
        if trial.state != "running":
            self._granted.pop(trial.number, None)
        elif self._is_waiting(trial):
            self._at_a_rung[trial.number] = trial

    @_one_thread
    def decide(self, trial: Trial, since: float) -> Sequence[Decision]:
        if not self._is_waiting(trial) or self._must_finish(trial):
            return [self._go_on(trial)]
        where = f"stopped by auto at {self._state.sweep.objective.step or 'pass'} {trial.step:.12g}"
        if proves_a_mirror(self._state, trial):
            return [Stop(trial, f"{where}: another seed gives the same curve")]
        if mirrors(self._state, trial) or not self._assessor.tables.row(trial).count:
            return [self._go_on(trial)]
        if (near := self._neighbourhood()) and near.holds(trial):
            return [self._go_on(trial)]
        # Among many newcomers, a paused trial would lose its place before it was called back.
        pauses = self._client.can_pause and self._situation().staged and not self._is_wide
        if pauses and self._is_opening() and self._can_start(beside=trial):
            return [Pause(trial)]
        if self._is_wide and trial.number not in self._batch:
            self._start_batch(trial)
        # Where stopping a run buys no other, there is no hurry to trust early values.
        if len(self._outlook().trials) < 3 or not (self._situation().staged or self._has_leaders()):
            return [self._go_on(trial)]
        options = self._options()
        rate, chance = options[trial.number]
        if chance < _HOPELESS:
            return [Stop(trial, f"{where}: it is very unlikely to win")]
        paused = sorted(self._paused(), key=lambda one: -options[one.number].rate)
        ahead = sum(options[one.number].rate > rate for one in paused if self._fits(one, trial))
        if rate >= self._rate_of_new(beside=trial) and ahead < self._client.width():
            return [self._go_on(trial)]
        if not pauses:
            return [Stop(trial, f"{where}: a new trial promised more")]
        dropped = "it stayed paused while others promised more"
        return [Pause(trial), *(Stop(one, dropped) for one in paused[_MAX_PAUSED:])]

    @_one_thread
    def revive(self) -> Trial | None:
        if not (paused := self._paused()) or len(self._running()) >= self._client.width():
            return None
        if self._neighbourhood() and self._can_start():
            return None
        has_winner = self._assessor.tables.has_eligible()
        if (has_winner and not self._client.is_open()) or (
            self._is_opening() and self._can_start()
        ):
            return None
        options, least = self._options(), self._rate_of_new()
        may_give_up = self._situation().staged or self._has_leaders()
        worthy = [
            trial
            for trial in paused
            if options[trial.number].rate >= least and self._fits(trial, None)
            if options[trial.number].chance >= _HOPELESS or not (has_winner and may_give_up)
        ]
        if best := max(worthy, key=lambda trial: options[trial.number].rate, default=None):
            self._go_on(best)
        return best

    @_one_thread
    def conclude(self) -> None:
        """Log the final order of the trials. Call it when the search has nothing left to run."""
        self._assessor.conclude(self._situation())

    @property
    def _rungs(self) -> Sequence[float]:
        """Curves on different tasks do not compare, so across tasks only the end counts."""
        length = self._spending.length
        return _rungs_of(*length) if length and not self._state.sweep.settings.across_tasks else [1]

    @property
    def _assessor(self) -> Assessor:
        key = self._rungs, self._state.sweep.space, self._state.covering_space
        if not self._built or self._built[0] != key:
            self._built = key, Assessor(self._state, self._rungs, self._client.log)
            self._granted.clear()
            unfinished = self._state.unfinished.items()
            self._at_a_rung = {n: trial for n, trial in unfinished if self._is_waiting(trial)}
        return self._built[1]

    @property
    def _is_wide(self) -> bool:
        return self._client.width() > WIDE

    @property
    def _lag(self) -> int:
        """How many trials may end before a model must learn of them."""
        return int(self._client.width() * _LAG_SHARE) if self._is_wide else 0

    def _situation(self) -> Situation:
        state, spending = self._state, self._spending
        cost, started = spending.cost or math.inf, len(state.by_number)
        by_trials = math.inf if state.budget is None else state.budget - started
        if (size := self._assessor.encoding.size) < started + by_trials:
            repeats = sum(trial.repeats is not None for trial in state.by_number.values())
            by_trials = min(by_trials, size - started + repeats)
        by_clock = self._client.time_left() * spending.spent if spending.spent else math.inf
        by_steps = min(spending.unspent, by_clock) / cost if spending.cost else math.inf
        if by_steps < by_trials:
            return Situation(max(1, by_steps + spending.spent / cost), max(0, by_steps), True)
        left = by_trials if math.isfinite(by_trials) else max(20, started)
        return Situation(max(1, left + started), max(0, left), staged=False)

    def _is_opening(self) -> bool:
        """The first trials are spread over the space, whatever their scores."""
        state, situation = self._state, self._situation()
        started, size = len(state.by_number), len(self._assessor.encoding.columns)
        if len(state.imported) >= _FIRST_TRIALS:
            return False
        if (
            started < min(_FIRST_TRIALS, situation.total / 2)
            or not self._assessor.tables.has_scores()
        ):
            return True
        within_share = situation.total - situation.left < 1 + _OPENING_SHARE * situation.total
        return within_share and started < 20 + 2 * size

    def _neighbourhood(self) -> Neighbourhood | None:
        """Return where the search refines, once it has come to that."""
        state, situation, tables = self._state, self._situation(), self._assessor.tables
        objectives = state.sweep.objectives
        if objectives[1:] or situation.left > trainings_for(situation.total, tables.encoding):
            return None
        key = tables, len(state.ended) // (1 + self._lag)
        if not self._near or self._near[0] != key:
            ended = [trial for trial in state.trials if trial.state not in ("running", "pruned")]
            leaders = ranked(objectives, ended)
            near = Neighbourhood(tables, objectives[0], leaders, ended) if leaders else None
            self._near = key, near
        return self._near[1]

    def _refinements(self, near: Neighbourhood, rng: np.random.Generator) -> Iterator[Floats]:
        """Among few whole numbers, all the neighbours may have run already."""

        def feasible(points: Floats) -> Floats:
            constrained = self._state.sweep.metric_constraints
            return self._outlook().feasible(points, None) if constrained else np.ones(len(points))

        yield from near.to_start(self._pending_points(), feasible, rng)
        yield from self._best_new()[1]

    def _has_leaders(self) -> bool:
        complete = (trial for trial in self._state.by_number.values() if trial.state == "complete")
        return len(list(itertools.islice(complete, _FIRST_TRIALS))) == _FIRST_TRIALS

    def _among_many(self, rng: np.random.Generator, *, explores: bool) -> Iterator[Floats]:
        """All the trials that start between two outlooks share its best new points.

        The first ones take those points, and the others lie nearby.
        """
        encoding = self._assessor.encoding
        if not (explores or self._is_opening()) and len(best := self._best_new()[1]):
            if not self._shared_points or self._shared_points[0] is not best:
                draws = (candidates.near(encoding, best, rng, _POINTS_NEARBY) for _ in range(WIDE))
                nearby = itertools.chain.from_iterable(draws)
                self._shared_points = best, itertools.chain(best, nearby)
            yield from itertools.islice(self._shared_points[1], _SPARE_POINTS)
        yield from encoding.draw(rng, _SPARE_POINTS)

    def _spread_out(self, rng: np.random.Generator) -> Floats:
        """Return a few random points, with the one that is furthest from the others first."""
        assessor = self._assessor
        points, size = assessor.encoding.draw(rng, 4), len(assessor.encoding.columns)
        spacing = candidates.Spacing(assessor.features, np.full(size, 1 / size), 1, 1)
        distances = spacing.distances(points, assessor.tables.points(self._state.trials))
        return points[np.argsort(-distances, kind="stable")]

    def _must_measure_noise(self, situation: Situation) -> bool:
        """With rungs that is cheap, since a repeat that mirrors its original stops at the first."""
        if self._rungs[1:] and situation.staged:
            return situation.left < 0.4 * situation.total
        by_value = ranked(self._state.sweep.objectives, self._state.by_number.values())
        return situation.left < 3 and by_value[0] is not self._outlook().leaders[0]

    def _must_finish(self, trial: Trial) -> bool:
        """The defaults run to their end, and so does the oldest trial until one is complete."""
        active = (one for one in self._state.unfinished.values() if not one.paused)
        is_oldest = trial is next(active, None)
        trials = self._state.by_number.values()
        return trial.is_default or (is_oldest and all(one.state != "complete" for one in trials))

    def _go_on(self, trial: Trial) -> GoOn:
        until = next((rung for rung in self._rungs[:-1] if rung > trial.step), math.inf)
        self._granted[trial.number] = until
        self._at_a_rung.pop(trial.number, None)
        return GoOn(trial, until)

    def _is_waiting(self, trial: Trial) -> bool:
        """Say whether the trial's last value has crossed a rung, where it has not been judged."""
        if self._granted.get(trial.number, 0) > trial.step or not (steps := trial.curve.steps):
            return False
        before = steps[-2] if len(steps) > 1 else 0
        return any(before < rung <= steps[-1] for rung in self._rungs[:-1])

    def _paused(self) -> list[Trial]:
        tables, trials = self._assessor.tables, self._state.unfinished.values()
        if len(trials) == len(self._state.active[self._state.index]):
            return []
        return [trial for trial in trials if trial.paused and tables.row(trial).count]

    def _running(self) -> list[Trial]:
        trials = self._state.unfinished.items()
        return [trial for n, trial in trials if not (trial.paused or n in self._at_a_rung)]

    def _undecided(self) -> list[Trial]:
        tables, trials = self._assessor.tables, self._state.unfinished
        if self._is_wide:
            return [*self._paused(), *self._batch.values()]
        held = (trial for n, trial in trials.items() if trial.paused or n in self._at_a_rung)
        return [trial for trial in held if tables.row(trial).count]

    def _start_batch(self, first: Trial) -> None:
        """A model's cost grows with the cube of its scores, so it takes only so many newcomers."""
        tables = self._assessor.tables
        waiting = (one for one in self._at_a_rung.values() if one.state == "running")
        judged = (one for one in waiting if not one.paused and tables.row(one).count)
        batch = first, *itertools.islice(judged, _JUDGED_TOGETHER)
        self._batch = {trial.number: trial for trial in batch}

    def _outlook(self) -> Outlook:
        return self._assessor.outlook(self._undecided(), self._situation, is_wide=self._is_wide)

    def _options(self) -> dict[int, Option]:
        trials = self._undecided()
        options = self._outlook().to_go_on(trials)
        return {trial.number: option for trial, option in zip(trials, options, strict=True)}

    def _pending_points(self) -> Floats:
        return self._assessor.tables.points(self._running())

    def _best_new(self) -> tuple[float, Floats]:
        outlook = self._outlook()
        key = outlook, None if self._is_wide else [trial.number for trial in self._running()]
        if not self._new or self._new[0] != key:
            self._new = key, outlook.to_start(self._pending_points())
        return self._new[1]

    def _rate_of_new(self, beside: Trial | None = None) -> float:
        """Return the rate that a trial must match to go on. It is 0 if no other could start."""
        return self._best_new()[0] if self._can_start(beside) else 0

    def _can_start(self, beside: Trial | None = None) -> bool:
        """Say whether a new trial could use the passes that stopping `beside` would free."""
        situation, spending = self._situation(), self._spending
        freed = spending.set_aside(beside) if beside else 0
        has_room = situation.left >= 1 and spending.free + freed >= (spending.cost or 0)
        return situation.staged and has_room and self._client.is_open()

    def _fits(self, paused: Trial, beside: Trial | None) -> bool:
        spending = self._spending
        freed = spending.set_aside(beside) if beside else 0
        return spending.set_aside(paused) <= spending.free + freed


_rungs_of = functools.lru_cache(maxsize=64)(rungs_of)
