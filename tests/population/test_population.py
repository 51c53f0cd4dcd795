"""Population-based training, checked against a plain loop that follows each schedule."""

import json
import sys

import pytest

import tuner
from benchmarks import population
from tests.population.descent import PASSES, expected
from tests.toys import ROOT
from tuner import config
from tuner.errors import InputError
from tuner.reporting.export import export
from tuner.reporting.outcome import describe
from tuner.reporting.page.document import render

LR = {"min": 0.01, "max": 1.0, "log": True}


def sweep(code="descent:Descent", parameters=None, **keys):
    return {
        "folder": ROOT,
        "trainable": code and f"tests.population.{code}",
        "metric": "loss",
        "method": "pbt",
        "trials": 4,
        "passes": PASSES,
        "pbt": {"every": 3},
        "parameters": {"lr": LR, **(parameters or {})},
        **keys,
    }


def complete(result):
    return [trial for trial in result.records if trial.state == "complete"]


def replay(result, trial=None):
    exported = json.loads(export(result, 99, "json"))
    wanted = (trial or result.best).number
    return tuner.run(next(one for one in exported if one["result"]["trial"] == wanted))


def most_changed(result):
    return max(complete(result), key=lambda t: len({repr(c.params) for c in t.schedule}))


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        ("descent:Descent", {}),
        ("descent:Descent", {"pbt": {"every": 3, "explore": "perturb"}}),
        ("descent:Descents", {}),
        ("descent:resumable", {"resumable": True, "passes": None}),
        ("tune_code:function", {"passes": None}),
        ("tune_code:Class", {"passes": None}),
    ],
)
def test_each_member_trains_by_its_schedule_and_replays_to_its_score(inline, code, keys):
    result = inline(sweep(code, **keys))
    assert len(complete(result)) == 4 < len(result.records)
    for trial in complete(result):
        assert trial.value == expected(trial.schedule)
    copy = most_changed(result)
    assert copy.parent and copy.params != copy.schedule[0].params
    assert replay(result, copy).curve == copy.curve
    assert {row.get("together", 4) for row in copy.history} == {4}
    assert result.warnings == []


def test_a_program_is_stopped_at_each_selection(inline):
    command = [
        sys.executable,
        "-S",
        "tests/population/program.py",
        "${args_no_hyphens}",
        "${trial_dir}",
    ]
    source = sweep(None, command=command, resumable=True, passes=4, trials=2, pbt={"every": 2})
    result = inline(source)
    copy = most_changed(result)
    assert copy.parent["step"] == 2
    assert copy.value == expected(copy.schedule, passes=4) == replay(result, copy).value


def test_the_commands_give_a_schedule_that_is_confirmed_and_replayed(engine, command, tmp_path):
    (tmp_path / "s.yaml").write_text(json.dumps(sweep(confirm={"top": 2, "seeds": 2})))
    assert "changed          lr" in command("check", "s.yaml")[1]
    code, out, _ = command("sweep", "s.yaml", "--engine", engine, "--workers", 2, "--out", "s")
    assert code == 0
    assert "a population of 4, and 3 copies" in out
    result = tuner.load(tmp_path / "s")
    assert (
        json.loads(command("run", "s/best.yaml", "--format", "json")[1])["value"]
        == result.best.value
    )
    for candidate in (*result.confirmation.candidates, result.confirmation.final):
        assert candidate.values == [
            expected(candidate.trial.schedule, r.seed) for r in candidate.runs
        ]
    assert command("resume", "s", "--trials", 99)[0] == 2


def test_the_worst_are_replaced_by_the_best_and_no_pass_is_done_twice(inline, tmp_path):
    diary, sizes = tmp_path / "diary", []

    def watch(state):
        sizes.append(len(list(state.folder.checkpoints.glob("*@*"))))

    space = {"diary": str(diary), "width": {"values": [8, 16, 32]}}
    result = inline(sweep(parameters=space, trials=8), workers=3, until=watch)
    assert len(diary.read_text().split()) == 8 * PASSES
    assert max(sizes) == 8
    for step in (3, 6, 9):
        alive = [t for t in result.records if (t.parent or {}).get("step", 0) < step <= t.passes]
        order = [t.number for t in sorted(alive, key=lambda t: t.history[step - 1]["loss"])]
        forks = [t.parent for t in result.records if t.parent and t.parent["step"] == step]
        assert {fork["replaces"] for fork in forks} == set(order[-2:])
        assert {fork["trial"] for fork in forks} <= set(order[:2])
    assert all(len({c.params["width"] for c in t.schedule}) == 1 for t in result.records)
    assert "this schedule" in describe(result)
    page = render(result)
    assert "Lineage" in page and "lr over time" in page and "width over time" not in page


def test_a_falling_rate_beats_the_best_constant_one_on_a_noisy_quadratic(inline):
    source = {**population.PROBLEMS["noisy"], "method": "pbt", "trials": 8, "passes": 40}
    result = inline(source, pbt={"every": 4}, confirm={"top": 1, "seeds": 3})
    assert result.confirmation.estimate.mean < 0.8 * population.best_constant(40)
    assert result.best.params["lr"] < result.best.schedule[0].params["lr"] / 4


def test_a_diverged_member_is_replaced(inline):
    result = inline(sweep(parameters={"cliff": 0.05}, trials=8))
    early = {t.number for t in result.records if t.state == "diverged" and t.passes <= 9}
    assert len(early) > 4
    assert early <= {trial.parent["replaces"] for trial in result.records if trial.parent}
    assert sum(trial.passes > 9 for trial in result.records) == 8


@pytest.mark.parametrize(
    ("code", "keys"),
    [
        ("descent:Descent", {"seeds": 2}),
        ("descent:Descents", {"pbt": {"every": 3, "explore": "perturb"}}),
        ("descent:resumable", {"resumable": True}),
    ],
)
def test_kills_and_the_number_of_workers_change_nothing(inline, tmp_path, code, keys):
    source = sweep(code, **keys)
    calm = inline(source)
    for attempt in range(100):
        rounds = iter(range(9 + 3 * attempt))
        killer = lambda _, r=rounds: next(r, None) is None  # noqa: E731
        result = inline(source, tmp_path / "s", workers=1 + attempt % 2, until=killer)
        if result.status == "finished":
            break
    assert attempt > 1
    assert [t.record() for t in result.records] == [t.record() for t in calm.records]


def test_a_fork_whose_checkpoint_is_gone_trains_by_its_schedule_from_the_start(inline, tmp_path):
    inline(sweep(), tmp_path / "s", until=lambda state: len(state.by_number) == 6)
    for file in (tmp_path / "s/checkpoints").iterdir():
        file.write_bytes(b"torn")
    result = inline(sweep(), tmp_path / "s")
    assert [t.record() for t in result.records] == [t.record() for t in inline(sweep()).records]


def test_selections_can_count_steps(inline):
    result = inline(sweep(metric={"name": "loss", "step": "samples"}, pbt={"every": 200}))
    assert [t.parent["step"] for t in result.records if t.parent] == [210, 420, 630]
    copy = most_changed(result)
    assert replay(result, copy).history == copy.history


def test_members_obey_constraints_and_derived_values_follow(inline):
    space = {"half": {"expr": "lr / 2"}}
    source = sweep(parameters=space, constraints=["half < 0.2", "rate < 0.3"], trials=6)
    result = inline(source)
    for change in (change for trial in result.records for change in trial.schedule):
        assert change.params["half"] == change.params["lr"] / 2 < 0.2
    assert result.best.params["lr"] < 0.3
    assert replay(result).value == result.best.value


def test_copies_learn_to_meet_a_constraint_although_breaking_it_gains_more(inline):
    result = inline(sweep(constraints=["rate < 0.04"], trials=8, passes=20, pbt={"every": 2}))
    later = [trial.params["lr"] for trial in result.records[-9:]]
    assert sum(rate < 0.04 for rate in later) > 4


def test_each_cell_of_a_comparison_has_its_own_population(inline):
    learners = {name: f"tests.population.descent:{name}" for name in ("Descent", "Descents")}
    result = inline(sweep(trainable=learners, trials=8, confirm={"top": 1, "seeds": 2}))
    one, other = ([t.value for t in cell.records] for cell in result.cells)
    assert one == other and len(one) == 7
    assert "Descents" in describe(result) and render(result)


def test_code_that_keeps_its_old_values_gets_a_warning(inline):
    (warning,) = inline(sweep("descent:Stubborn")).warnings
    assert "Every copy went on exactly as its parent did" in warning


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trainable": "tests.population.descent:resumable"}, "keeps its state.*resumable: true"),
        ({"trainable": "tests.toys:Bowl"}, r"Bowl does not define state\(\) or load\(\)"),
        ({"trainable": None, "command": ["true"]}, "a program keeps its state"),
        ({"parameters": {"lr": {"min": 1, "max": 9}}}, "nothing to change"),
        ({"pbt": {"change": ["lrr"]}}, "Did you mean lr"),
        ({"passes": 9999}, "pbt.every: must leave"),
        ({"pbt": None, "passes": None}, "add pbt: {every: N}"),
        ({"trials": 1}, "must be 2 or more"),
        ({"early_terminate": "median"}, "cannot go with pbt"),
        (
            {"method": "random", "schedule": [{"after": 2, "parameters": {"rate": 1}}]},
            "schedule.0.parameters.rate: has no value",
        ),
        ({"method": "random", "schedule": [{"after": 2}, {"after": 1}]}, "must be above"),
    ],
)
def test_what_cannot_be_forked_is_refused_with_the_reason(keys, message):
    with pytest.raises(InputError, match=message):
        config.load(sweep(**keys))
