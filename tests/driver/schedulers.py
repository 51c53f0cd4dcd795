"""A scheduler that a test scripts. It is added as any new one is: one class and one table entry."""

from tuner.search.schedulers import Fork, GoOn, Stop


class ScriptedScheduler:
    """Forks trial 0 at pass 3, and stops trial 2 at pass 4."""

    def __init__(self, state):
        pass

    def observe(self, trial):
        pass

    def decide(self, trial, since):
        onward = GoOn(trial, trial.step + 1)
        where = trial.number, trial.step
        if where == (0, 3):
            return [Fork(trial, {**trial.params, "x": 99}), onward]
        return [Stop(trial, "the script says so")] if where == (2, 4) else [onward]

    def revive(self):
        return None
