import dataclasses
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests.trainables.policy_evaluation.problems import build, dataset, path
from trainables.policy_evaluation import cpu

SECOND_PROCESS = """
from tests.trainables.policy_evaluation.problems import build, dataset
from trainables.policy_evaluation import cpu

for name, kernel in (("gtd2", cpu._saddle), ("td", cpu._traces)):
    build(name, [{}], dataset()).step()
    print(len(kernel.stats.cache_hits), len(kernel.stats.cache_misses))
"""


def test_a_second_process_compiles_nothing():
    for name in ("gtd2", "td"):
        build(name, [{}], dataset()).step()
    root = Path(__file__).parents[3]
    printed = subprocess.check_output([sys.executable, "-c", SECOND_PROCESS], cwd=root, text=True)
    assert printed.split() == ["1", "0", "1", "0"]


def test_shared_read_only_data_needs_no_second_compilation():
    data, buffers = dataset(), []
    pickled = pickle.dumps(data, protocol=5, buffer_callback=buffers.append)
    shared = pickle.loads(pickled, buffers=[bytes(buffer) for buffer in buffers])
    assert not shared.train.features.flags.writeable
    for name, kernel in (("scsg", cpu._saddle), ("td", cpu._traces)):
        expected, signatures = path(build(name, [{}], data), 2), list(kernel.signatures)
        np.testing.assert_array_equal(path(build(name, [{}], shared), 2), expected)
        assert kernel.signatures == signatures


def test_an_unfed_trace_becomes_zero_and_not_denormal():
    data = dataset(n=4_000)
    rows, restarts = np.full(4_000, 30, np.int32), np.arange(4_000) == 0
    rows[0] = 0
    train = dataclasses.replace(data.train, states=rows, restarts=restarts)
    cohort = build("td", [{"et_lambda": 1.0}], dataclasses.replace(data, train=train))
    cohort.step()
    assert not cohort.vectors[0, 2].any()
