"""Plays `method: auto` and its peers on recorded learning curves, and prints their regrets.

    python -m benchmarks.arena TABLES [PLAYER]... [--trainings 20] [--half report]

`benchmarks.learn_from` describes the folder TABLES and regret. Each family's tasks, in the order of
their names, go in turn to the half that the method was developed on and to the half that is
reported. A player `auto-IDEA` is auto without that idea.
"""

import argparse
import contextlib
import functools
import math
import statistics
import time
import warnings
import zlib
from collections import defaultdict, deque
from pathlib import Path
from unittest import mock

import tuner
from benchmarks.learn_from import Table

WITHOUT = {
    "spacing": ("candidates._RADIUS", 0),
    "trend": ("scores._TREND_GAIN", 0),
    "ranks": ("scores._RANK_WEIGHT", 0),
    "rungs": ("scores._FIRST_RUNG_SHARE", 1),
    "repeats": ("search._FEWEST_TRAININGS_FOR_REPEATS", math.inf),
    "refinement": ("refinement._SHARE", 0),
}


class Game:
    """One search on one table. Choices are words, so that no player can read an order into them."""

    def __init__(self, table, trainings, repeat):
        self.table, self.budget = table, trainings * table.passes
        self.seed = zlib.crc32(f"{table.name} {repeat}".encode()) % 2**31
        self.parameters = {
            name: {"values": [f"c{at}" for at in entry["values"]]} if "values" in entry else entry
            for name, entry in table.parameters.items()
        }

    def curve(self, params, seed):
        return self.table.curve(self._point(params), seed)

    def regret(self, params):
        return self.table.regret(self._point(params)) if params else 1.0

    def _point(self, params):
        return {k: int(v[1:]) if isinstance(v, str) else v for k, v in params.items()}


def auto(game, *, can_pause=True, workers=1):
    """Each of the simulated workers does one pass in its turn."""
    spec = {
        "metric": {"name": "loss", "goal": "minimize", "log": game.table.log},
        "parameters": game.parameters,
        "passes": game.table.passes,
        "budget": {"passes": game.budget},
        "seed": game.seed,
    }
    study, busy, curves = tuner.Study(spec, can_pause=can_pause), deque(), {}
    while True:
        while len(busy) < workers and (run := study.ask()):
            busy.append(run)
            if run.id not in curves:
                curves[run.id] = iter(game.curve(run.params, run.seed))
        if not busy:
            return (best := study.result().best) and best.params
        run = busy.popleft()
        if study.report(run, next(curves[run.id])):
            busy.append(run)


@contextlib.contextmanager
def without(idea):
    """Take one idea out of `auto` for a while."""
    from tuner.search.auto import plan

    name, value = WITHOUT[idea]
    plan._rungs_of.cache_clear()
    with mock.patch(f"tuner.search.auto.{name}", value):
        yield
    plan._rungs_of.cache_clear()


def auto_without(idea, game):
    with without(idea):
        return auto(game)


def optuna_search(game, sampler, *, halving=False):
    """Optuna with its defaults. A run that diverges ends at once, and the best last value wins."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    passes, left = game.table.passes, game.budget
    pruner = optuna.pruners.NopPruner()
    if halving:
        pruner = optuna.pruners.SuccessiveHalvingPruner(max(1, round(passes / 9)), 3)
    study = optuna.create_study(
        sampler=getattr(optuna.samplers, sampler)(seed=game.seed), pruner=pruner
    )
    while left >= passes:
        trial = study.ask()
        for name, entry in game.parameters.items():
            if "values" in entry:
                trial.suggest_categorical(name, entry["values"])
            else:
                trial.suggest_float(name, entry["min"], entry["max"])
        for done, value in enumerate(game.curve(trial.params, game.seed), 1):
            left -= 1
            loss = math.log(max(value, 1e-300)) if game.table.log and value == value else value
            if not math.isfinite(loss) or done == passes:
                study.tell(trial, loss if math.isfinite(loss) else math.inf)
                break
            trial.report(loss, done)
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
    with contextlib.suppress(ValueError):
        return study.best_params


PLAYERS = {
    "auto": auto,
    "auto_no_pause": functools.partial(auto, can_pause=False),
    "auto_8_workers": functools.partial(auto, workers=8),
    "random": functools.partial(optuna_search, sampler="RandomSampler"),
    "tpe": functools.partial(optuna_search, sampler="TPESampler"),
    "tpe_halving": functools.partial(optuna_search, sampler="TPESampler", halving=True),
    "gp": functools.partial(optuna_search, sampler="GPSampler"),
    **{f"auto-{idea}": functools.partial(auto_without, idea) for idea in WITHOUT},
}


def families_in(folder, half):
    families = defaultdict(list)
    for path in sorted(folder.glob("*.npz")):
        families[path.stem.partition("-")[0]].append(path)
    part = {"develop": slice(0, None, 2), "report": slice(1, None, 2), "all": slice(None)}[half]
    return {name: list(map(Table, paths[part])) for name, paths in families.items() if paths[part]}


def play(player, tables, trainings, repeats):
    """Return the mean regret on these tables, and its variance over repeats."""
    means, variances = [], []
    for table in tables:
        games = [Game(table, trainings, repeat) for repeat in range(repeats)]
        regrets = [game.regret(player(game)) for game in games]
        means.append(statistics.fmean(regrets))
        variances.append(statistics.variance(regrets) / repeats)
    return statistics.fmean(means), sum(variances) / len(tables) ** 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("players", nargs="*", default=["auto"], help=", ".join(PLAYERS))
    parser.add_argument("--trainings", type=int, default=20, help="the budget, in full trainings")
    parser.add_argument("--games", type=int, default=24, help="about this many for each family")
    parser.add_argument("--half", choices=["develop", "report", "all"], default="report")
    parser.add_argument("--families", nargs="*")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    families = families_in(options.tables, options.half)
    families = {name: families[name] for name in options.families or families}
    repeats = {name: max(2, round(options.games / len(own))) for name, own in families.items()}
    games = sum(repeats[name] * len(own) for name, own in families.items())
    print(f"| player | {' | '.join(families)} | all | CPU s a game |")
    for name in options.players:
        began = time.process_time()
        found = [play(PLAYERS[name], families[f], options.trainings, repeats[f]) for f in families]
        means, variances = zip(*found, strict=True)
        found.append((statistics.fmean(means), sum(variances) / len(found) ** 2))
        cells = " | ".join(f"{mean:.3f} ± {math.sqrt(variance):.3f}" for mean, variance in found)
        print(f"| {name} | {cells} | {(time.process_time() - began) / games:.2f} |", flush=True)


if __name__ == "__main__":
    main()
