import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest

from tests.usercode.running import (
    TimedOut,
    alarm,
    ends,
    function,
    in_turns,
    rows,
    started,
    write,
)
from trainables import Failed
from tuner.usercode.coroutines import Coroutine


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return p['x']", [{"loss": 3}]),
        ("return {'loss': 0, 'acc': 1}", [{"loss": 0, "acc": 1}]),
        ("yield 2; yield {'acc': 1}", [{"loss": 2}, {"acc": 1}]),
        ("return ({'loss': n} for n in (1, 2))", [{"loss": 1}, {"loss": 2}]),
        ("yield 2; return {'test': 1}", [{"loss": 2}, {"test": 1, "pass": 1}]),
        ("return {'los': 1}", [{"los": 1, "pass": 1}]),
        ("yield {'loss': 1, 'pass': 9, 'done': 1, 'diverged': 1}", [{"loss": 1}]),
        ("return {'loss': 1, 'val': {'acc': 2}}", [{"loss": 1, "val.acc": 2}]),
        ("report(lr=1); report(2); report(acc=3)", [{"lr": 1, "loss": 2}, {"acc": 3, "pass": 1}]),
        ("report(lr=1); yield 2", [{"lr": 1, "loss": 2}]),
        ("report(loss=1); return 'the model'", [{"loss": 1}]),
        ("report(loss=1); raise SystemExit(0)", [{"loss": 1}]),
        ("pass", []),
    ],
)
def test_ways_to_give_metrics(tmp_path, body, expected):
    spec = function(tmp_path, f"from tuner import report\ndef fit(p): {body}")
    assert rows(spec, {"x": 3}) == expected


def test_a_function_that_is_slow_to_pause_has_not_ended(tmp_path, monkeypatch):
    pause = Coroutine.pause
    monkeypatch.setattr(Coroutine, "pause", lambda self: (time.sleep(0.2), pause(self)))
    spec = function(tmp_path, "from tuner import report\ndef fit(p): report(1); report(2)")
    assert rows(spec) == [{"loss": 1}, {"loss": 2}]


def test_a_tuple_gives_several_objectives(tmp_path):
    spec = function(tmp_path, "def fit(p): return 1, 2", objectives=("a", "b"))
    assert rows(spec) == [{"a": 1, "b": 2}]


@pytest.mark.parametrize(
    ("body", "error", "words"),
    [
        ("return 'good'", Failed, "returned a str"),
        ("yield None", Failed, "yielded a NoneType"),
        ("raise SystemExit(3)", Failed, r"sys.exit\(3\)"),
        ("return 1 / 0", ZeroDivisionError, "division"),
    ],
)
def test_failures(tmp_path, body, error, words):
    with pytest.raises(error, match=words):
        rows(function(tmp_path, f"def fit(p): {body}"))


@pytest.mark.parametrize("arguments", ["p, seed, data, device", "seed, p, *, data, device, x=1"])
def test_extras_are_given_by_name(tmp_path, arguments):
    spec = function(tmp_path, f"def fit({arguments}): yield {{'got': (p, seed, data, device)}}")
    assert rows(spec, {"a": 1}, 7, "x.csv") == [{"got": ({"a": 1}, 7, "x.csv", "cpu")}]


def test_data_keeps_its_default_when_the_sweep_has_none(tmp_path):
    assert rows(function(tmp_path, "def fit(p, data=5): return data")) == [{"loss": 5}]


def test_the_function_gets_its_own_copy_of_the_parameters(tmp_path):
    params = {"opt": {"lr": 1}}
    rows(function(tmp_path, "def fit(p): return p['opt'].pop('lr')"), params)
    assert params == {"opt": {"lr": 1}}


DRAWS = """
import random, numpy as np, torch, tuner
def draw(): return {"loss": random.random(), "np": np.random.rand(), "torch": torch.rand(1).item()}
def yields(p):
    while True: yield draw()
def reports(p):
    while True: tuner.report(draw())
"""


@pytest.mark.parametrize("name", ["yields", "reports"])
def test_learners_that_take_turns_keep_their_own_streams(tmp_path, name):
    import torch

    def expected(seed):
        python, numpy = random.Random(seed), np.random.RandomState(seed)
        generator = torch.Generator().manual_seed(seed)
        return [
            {
                "loss": python.random(),
                "np": numpy.rand(),
                "torch": torch.rand(1, generator=generator).item(),
            }
            for _ in range(3)
        ]

    seeds = [0, 1, 2**32 - 1]
    before = random.getstate()
    assert in_turns(function(tmp_path, DRAWS, name), seeds, 3) == list(map(expected, seeds))
    assert random.getstate() == before


def test_yielding_without_gradients_does_not_affect_the_other_seeds(tmp_path):
    source = """
        import torch
        def fit(p):
            while True:
                enabled = torch.is_grad_enabled()
                with torch.no_grad():
                    yield {"loss": enabled}
    """
    assert in_turns(function(tmp_path, source), [0, 1, 2], 2) == [[{"loss": True}] * 2] * 3


def test_libraries_are_seeded_when_the_function_imports_them_and_not_before(tmp_path):
    source = """
        import sys
        def fit(p):
            assert not {"torch", "numpy", "ray"} & set(sys.modules)
            import numpy as np, torch
            import random
            assert random.random() == random.Random(5).random()
            assert np.random.rand() == np.random.RandomState(5).rand()
            assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(5))
            return 1
    """
    write(tmp_path, "train.py", source)
    script = (
        "import pathlib, sys; from tuner.usercode import *;"
        "target = Target(pathlib.Path(sys.argv[1]), 'train.py:fit', objectives=('loss',));"
        "print(resolve(target).build([{}], None, 5).step())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
    assert printed == "[{'loss': 1}]\n"


@pytest.mark.parametrize("give", ["yield n", "tuner.report(n)"])
def test_closing_stops_the_function_at_its_pass_and_runs_its_clean_up(tmp_path, give):
    source = f"""
        import itertools, pathlib, tuner
        def fit(p):
            try:
                for n in itertools.count(1):
                    {give}
            finally:
                pathlib.Path("reached").write_text(str(n))
    """
    threads, folder = threading.active_count(), Path.cwd()
    with started(function(tmp_path, source)) as cohort:
        assert [cohort.step(), cohort.step()] == [[{"loss": 1}], [{"loss": 2}]]
    assert (tmp_path / "reached").read_text() == "2"
    assert (threading.active_count(), Path.cwd()) == (threads, folder)


def test_reports_from_the_functions_own_threads_count(tmp_path):
    source = """
        import concurrent.futures, tuner
        def fit(p):
            with concurrent.futures.ThreadPoolExecutor(1) as pool:
                list(pool.map(tuner.report, [1, 2]))
    """
    assert rows(function(tmp_path, source)) == [{"loss": 1}, {"loss": 2}]


def test_a_timeout_ends_a_busy_function(tmp_path):
    threads = threading.active_count()
    spec = function(tmp_path, "def fit(p):\n while True: pass")
    with pytest.raises(TimedOut), started(spec) as cohort, alarm(0.05):
        cohort.step()
    assert threading.active_count() == threads


def test_a_timeout_ends_the_process_that_a_function_waits_for(tmp_path):
    source = """
        import os, signal, subprocess
        def fit(p):
            child = subprocess.Popen(["sleep", "600"])
            open("pid", "w").write(str(child.pid))
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            child.wait()
    """
    with pytest.raises(TimedOut), started(function(tmp_path, source)) as cohort, alarm(100):
        cohort.step()
    assert ends((tmp_path / "pid").read_text())
