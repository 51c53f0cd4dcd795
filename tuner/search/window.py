"""Which finished trials TPE sees. It refits to all of them at every ask, so they are bounded."""

import random
from collections.abc import Sequence

import optuna
from optuna.trial import FrozenTrial, TrialState

MOST_TRIALS = 320
"""When a study has more, it is replaced by one with `_KEPT`."""
_KEPT = 250
# With 250 trials or more, TPE's good group is the best 25.
_GOOD = 25


def choose(study: optuna.Study, history: Sequence[FrozenTrial], seed: int) -> list[FrozenTrial]:
    """The best of `study`, and an even draw from all of `history`, the oldest first.

    So TPE's density of good trials stays exact, and that of the others keeps its shape.
    """
    rng = random.Random(f"window/{seed}")
    if study.directions[1:]:
        front = study.best_trials
        best = rng.sample(front, min(len(front), _KEPT // 2))
    else:
        complete = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])
        best = sorted(complete, key=lambda trial: trial.values)[:_GOOD]
    places = {trial.user_attrs["place"] for trial in best}
    others = [at for at in range(len(history)) if at not in places]
    places.update(rng.sample(others, min(len(others), _KEPT - len(places))))
    return [history[at] for at in sorted(places)]
