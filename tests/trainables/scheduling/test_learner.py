import json
from pathlib import Path

import numpy as np
import pytest
import torch

import trainables
from tests.trainables.built_ins import build, tiny
from trainables import DataError
from trainables.scheduling.baselines import baselines
from trainables.scheduling.instances import generate, read_instances

SPEC = trainables.spec("reinforce")
TINY = tiny("reinforce").params
ONE = {"processing": [3, 4], "setup": [[0, 1], [2, 0]], "eligible": [[1, 0], [1, 1]]}


def test_a_short_run_beats_random_schedules_on_unseen_instances():
    data = SPEC.data.load({"validation": 8, "test": 256})
    params = {**TINY, "width": 16, "lr": 5e-3, "batch_size": 64, "instances_per_pass": 1600}
    cohort = SPEC.build([params], data, seed=0)
    for _ in range(18):  # After half as many, rounding decides on which side of the bar it lies.
        cohort.step()
    scores = cohort.test(0)
    assert 0 < scores["gap"] < 0.6 * baselines(data, scores)["random"]["gap"]


def test_a_users_unit_of_time_changes_only_the_unit_of_the_scores(tmp_path, caplog):
    record = json.loads((Path(__file__).parent / "instances" / "pms_5x2.json").read_text())
    scores = {}
    for scale in (1, 1024):
        (tmp_path / "one.json").write_text(json.dumps({**record, "scale": scale}))
        cohort = SPEC.build([TINY], SPEC.data.load(tmp_path / "one.json"), seed=0)
        scores[scale] = cohort.step()[0]["train_makespan"], cohort.test(0)["optimum"]
    assert scores[1] == pytest.approx([1024 * score for score in scores[1024]])
    assert scores[1][1] == record["optimum"]
    assert "are not split" in caplog.text


@pytest.mark.parametrize(("tol", "outcomes"), [(0.02, {0, 1}), (100.0, {0})])
def test_the_baseline_is_replaced_exactly_when_the_policy_beats_it_by_tol(tol, outcomes):
    cohort, seen = build("reinforce", {**TINY, "tol": tol, "lr": 0.01}), set()
    expected, to_beat = cohort.state(0)["policy"], cohort.start()[0]["makespan"]
    for _ in range(6):
        (metrics,) = cohort.step()
        assert metrics["baseline_makespan"] == to_beat
        assert metrics["baseline_replaced"] == (metrics["makespan"] + tol < to_beat)
        if metrics["baseline_replaced"]:
            expected, to_beat = cohort.state(0)["policy"], metrics["makespan"]
        torch.testing.assert_close(cohort.state(0)["baseline"], expected, rtol=0, atol=0)
        seen.add(metrics["baseline_replaced"])
    assert seen == outcomes


@pytest.mark.parametrize("fresh", [True, False])
def test_training_instances_repeat_only_if_they_are_not_fresh(fresh):
    cohort = build("reinforce", {**TINY, "tol": 100.0, "fresh_instances": fresh})
    first, second = (cohort.step()[0]["train_baseline_makespan"] for _ in range(2))
    assert (first != second) == fresh


def test_every_generated_job_and_machine_has_a_partner():
    instances = generate(500, 3, 3, np.random.default_rng(0))
    assert instances.eligible.any(1).all()
    assert instances.eligible.any(2).all()
    np.testing.assert_array_equal(instances.setup, instances.setup.transpose(0, 2, 1))


def test_a_list_and_json_lines_are_split_alike_and_without_overlap(tmp_path):
    records = [{**ONE, "processing": [number, 1]} for number in range(10)]
    (tmp_path / "list.json").write_text(json.dumps(records, indent=1), encoding="utf-16")
    (tmp_path / "lines.jsonl").write_text("\r\n".join(map(json.dumps, records)), "utf-8-sig")
    found = [
        [list(part.processing[:, 0]) for part in (data.train, data.validation, data.test)]
        for data in map(SPEC.data.load, tmp_path.iterdir())
    ]
    assert found[0] == found[1]
    assert list(map(len, found[0])) == [6, 2, 2]
    assert sorted(np.concatenate(found[0])) == list(range(10))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "there are no instances"),
        ('{\n"processing": [1,]}', "bad.json:2: this is not JSON"),
        ("[" * 100_000, "too deeply nested"),
        ([1], "instance 1 must be an object"),
        ({"procesing": [1]}, "has no processing. Is it procesing"),
        ({**ONE, "processing": [1, -1]}, "processing must hold numbers from 0"),
        ({**ONE, "processing": [1, None]}, "processing must hold numbers from 0"),
        ({**ONE, "setup": [[0, 1], [2]]}, "setup must be a list with a row"),
        ({**ONE, "setup": [[0]]}, "setup must have 2 rows of 2 times"),
        ({**ONE, "eligible": [[1, 0]]}, "eligible must have 2 rows"),
        ({**ONE, "eligible": [[1, 2], [1, 1]]}, "only 0 and 1"),
        ({**ONE, "eligible": [[1, 1], [0, 0]]}, "job 1 .* has no eligible machine"),
        ({**ONE, "eligible": [[1] * 51] * 2}, "the limit is 200 jobs and 50 machines"),
        ({**ONE, "scale": 0}, "scale must be"),
        ([ONE, {**ONE, "eligible": [[1], [1]]}], "instance 2 has 2 jobs and 1 machines"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_instance_is_refused(tmp_path, content, message):
    path = tmp_path / "bad.json"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(DataError, match=message):
        read_instances(path)
