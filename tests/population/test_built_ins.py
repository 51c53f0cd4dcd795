"""Every built-in can be a population, and a copy really trains with its new values."""

import json
import re

import pytest

import trainables
import tuner
from tests.trainables.built_ins import tiny
from tests.trainables.test_forks import fork, saved_after
from tuner import config
from tuner.errors import InputError
from tuner.reporting.export import export


def population(name, parameters, **keys):
    source = {"trainable": name, "data": tiny(name).data, "method": "pbt", "trials": 2}
    return {**source, "passes": 3, "parameters": {**tiny(name).params, **parameters}, **keys}


def numbers(trial, first=0):
    """Return the passes without their timings."""
    rows = (row for row in trial.history if row["pass"] >= first)
    timed = re.compile("time|sec").search
    return [{k: v for k, v in row.items() if type(v) is float and not timed(k)} for row in rows]


@pytest.mark.parametrize("name", trainables.names())
def test_a_copy_leaves_its_parent_and_its_schedule_replays(inline, name):
    defaults = trainables.spec(name).resolve(tiny(name).params)
    rate = "lr" if "lr" in defaults else "sigma_theta"
    axis = {"min": defaults[rate] / 4, "max": defaults[rate], "log": True}
    result = inline(population(name, {rate: axis}, passes=2, pbt={"every": 1}))
    copy = result.records[2]
    parent = result.records[copy.parent["trial"]]
    assert (copy.state, parent.state) == ("complete", "complete")
    assert numbers(copy)[:-1] == numbers(parent)[:-1]
    assert numbers(copy, 2) != numbers(parent, 2)

    exported = json.loads(export(result, 2, "json"))
    replayed = tuner.run(next(one for one in exported if one["result"]["trial"] == 2))
    # Alone and in a cohort, the last digits may differ.
    assert numbers(replayed) == [pytest.approx(row, rel=1e-3, abs=1e-6) for row in numbers(copy)]


@pytest.mark.parametrize("name", trainables.names())
def test_all_that_a_saved_state_cannot_outlast_is_declared_inherited(name):
    spec, state = trainables.spec(name), saved_after(name, 0)
    old = spec.resolve(tiny(name).params)
    assert set(spec.inherited) <= old.keys()
    changes = {}
    for one in (one for one in spec.parameters if one.name not in (*spec.inherited, "preset")):
        if one.choices or one.type is bool:
            changes[one.name] = next(c for c in one.choices or (True, False) if c != old[one.name])
        elif one.type is int:
            changes[one.name] = 2 * old[one.name] or 1
    fork(name, state, **changes).step()


def test_a_shape_is_inherited_and_cannot_be_listed_for_change():
    space = {"lr": {"min": 1e-4, "max": 1e-2}, "hidden": {"values": [4, 8]}}
    assert config.load(population("ppo", space)).population.inherit == ["hidden"]
    with pytest.raises(InputError, match="hidden cannot change once a run has begun"):
        config.load(population("ppo", space, pbt={"change": ["lr", "hidden"]}))
