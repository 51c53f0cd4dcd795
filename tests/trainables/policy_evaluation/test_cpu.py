import dataclasses
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.trainables.policy_evaluation.problems import assert_same, build, dataset, path
from trainables.policy_evaluation.native import loader

ONE_STEP = """
import sys
from tests.trainables.policy_evaluation.problems import build, dataset

for name in sys.argv[1:]:
    print(build(name, [{}], dataset()).step()[0]["mspbe"])
print("numba" in sys.modules, "scipy" in sys.modules)
"""


def in_a_new_process(*names, **environment):
    command, root = [sys.executable, "-c", ONE_STEP, *names], Path(__file__).parents[3]
    return subprocess.check_output(
        command, cwd=root, env=os.environ | environment, text=True
    ).split()


def test_a_second_process_needs_no_numba():
    names = ("gtd2", "saga", "td")
    expected = [str(build(name, [{}], dataset()).step()[0]["mspbe"]) for name in names]
    assert in_a_new_process(*names) == [*expected, "False", "False"]


def test_damaged_code_is_compiled_again(tmp_path):
    expected = str(build("td", [{}], dataset()).step()[0]["mspbe"])
    for folder in loader._folders():
        for file in folder.glob("steps.traces-*.bin"):
            (tmp_path / file.name).write_bytes(file.read_bytes()[:-100])
    assert list(tmp_path.iterdir())
    assert in_a_new_process("td", NUMBA_CACHE_DIR=str(tmp_path))[:2] == [expected, "True"]
    assert in_a_new_process("td", NUMBA_CACHE_DIR=str(tmp_path))[:2] == [expected, "False"]


def test_code_goes_to_the_first_folder_that_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    files = [tmp_path / folder / "code.bin" for folder in ("file", "second", "third")]
    loader._write(files[:1], b"code")
    assert loader._read(files) is None
    loader._write(files, b"code")
    assert loader._read(files) == b"code"
    assert list(tmp_path.glob("*/*")) == [files[1]]


def test_an_array_with_gaps_is_refused():
    with pytest.raises(ValueError, match="C-contiguous"):
        loader.run("steps.traces", np.zeros(4)[::2])


def test_shared_read_only_data_needs_no_second_compilation():
    data, buffers = dataset(), []
    pickled = pickle.dumps(data, protocol=5, buffer_callback=buffers.append)
    shared = pickle.loads(pickled, buffers=[bytes(buffer) for buffer in buffers])
    assert not shared.train.features.flags.writeable
    for name in ("scsg", "td"):
        expected, loaded = path(build(name, [{}], data), 2), loader._function.cache_info().misses
        np.testing.assert_array_equal(path(build(name, [{}], shared), 2), expected)
        assert loader._function.cache_info().misses == loaded


@pytest.mark.parametrize("name", ["gtd2", "svrg", "scsg", "saga"])
@pytest.mark.parametrize(("n", "d"), [(256, 1), (301, 8), (302, 17), (303, 11)])
def test_steps_in_blocks_agree_with_single_steps(name, n, d):
    data = dataset(n, d)
    params = [{"sigma_theta": 0.002 * k, "sigma_omega": 0.03 / k} for k in range(1, 12)]
    in_blocks, singly = build(name, params, data), build(name, [*params, {"rho": 0.1}], data)
    assert_same(path(in_blocks, 6), path(singly, 6)[:, :-1])
    assert "_aligned_features" in vars(in_blocks.kernels)
    assert "_aligned_features" not in vars(singly.kernels)


def test_an_unfed_trace_becomes_zero_and_not_denormal():
    data = dataset(n=4_000)
    rows, restarts = np.full(4_000, 30, np.int32), np.arange(4_000) == 0
    rows[0] = 0
    train = dataclasses.replace(data.train, states=rows, restarts=restarts)
    cohort = build("td", [{"et_lambda": 1.0}], dataclasses.replace(data, train=train))
    cohort.step()
    assert not cohort.vectors[0, 2].any()
