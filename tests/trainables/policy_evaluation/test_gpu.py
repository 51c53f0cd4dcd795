"""Triton reads TRITON_INTERPRET on import, so its interpreter runs this file in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.trainables.policy_evaluation.problems import (
    NAMES,
    SPEC,
    assert_same,
    build,
    dataset,
    members,
    path,
)

triton = pytest.importorskip("triton")


def assert_as_on_the_cpu(name, params, data, steps):
    """With a fork, which swaps the members' values, and a smaller cohort halfway."""
    on_cpu, on_gpu = build(name, params, data), build(name, params, data, "cuda")
    assert isinstance(on_gpu.vectors, torch.Tensor)
    assert_same(path(on_gpu, steps), path(on_cpu, steps))
    saved = [on_gpu.state(position) for position in range(len(params))]
    on_cpu, resumed = (build(name, params[::-1], data, device) for device in ("cpu", "cuda"))
    for cohort in (on_cpu, resumed):
        cohort.load(saved)
        cohort.keep([len(params) - 1])
    assert_same(path(resumed, steps), path(on_cpu, steps))


def test_the_interpreter_agrees_with_the_cpu():
    finished = subprocess.run(
        [sys.executable, "-m", "tests.trainables.policy_evaluation.test_gpu"],
        cwd=Path(__file__).parents[3],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert finished.stdout.split() == NAMES, finished.stderr


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("saddle", {"STORED": False, "MOVING": True, "AVERAGING": False}),
        ("saddle", {"STORED": False, "MOVING": False, "AVERAGING": True}),
        ("saddle", {"STORED": True, "MOVING": False, "AVERAGING": True}),
        ("saddle", {"STORED": True, "MOVING": True, "AVERAGING": True}),
        ("traces", {"CORRECTED": False, "EMPHATIC": False}),
        ("traces", {"CORRECTED": True, "EMPHATIC": False}),
        ("traces", {"CORRECTED": False, "EMPHATIC": True}),
    ],
)
def test_it_compiles_for_an_h100_in_float64(name, flags, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    compiled = compiled_for_an_h100(name, {"D": 201, "WIDTH": 256, **flags})
    assert compiled.asm["cubin"]
    assert "fma.rn.f64" in compiled.asm["ptx"]
    assert ".f32" not in compiled.asm["ptx"]


@pytest.mark.slow_gpu
@pytest.mark.parametrize(("width", "spills"), [(2_048, False), (4_096, False), (8_192, True)])
def test_svrg_stays_in_registers_up_to_the_stated_width(width, spills, tmp_path, monkeypatch):
    from trainables.policy_evaluation import gpu

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    flags = {"STORED": False, "MOVING": True, "AVERAGING": False}
    compiled = compiled_for_an_h100("saddle", {"D": min(width, 5_000), "WIDTH": width, **flags})
    (tmp_path / "kernel").write_bytes(compiled.asm["cubin"])
    tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    usage = subprocess.check_output([tool, "--dump-resource-usage", tmp_path / "kernel"])
    assert (b"STACK:0 " not in usage) == spills == (width > gpu.MAX_WIDTH_IN_REGISTERS)


def compiled_for_an_h100(name, constants):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from trainables.policy_evaluation import gpu

    kernel, options = getattr(gpu, name), {"num_warps": gpu.warps_for(constants["WIDTH"])}
    kinds = {"states": "*i32", "next_states": "*i32", "indices": "*i64", "restarts": "*i8"}
    kinds |= {"count": "i32", "table_rows": "i32"} | dict.fromkeys(constants, "constexpr")
    signature = {argument: kinds.get(argument, "*fp64") for argument in kernel.arg_names}
    return triton.compile(
        ASTSource(kernel, signature, constants), GPUTarget("cuda", 90, 32), options
    )


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("features", [10, 200, 600])
def test_a_gpu_agrees_with_the_cpu(name, features):
    data = SPEC[name].data.load({"features": features, "transitions": 2_000})
    params = [
        {**own, **{key: 1e-5 * (1 + copy / 20) for key in own if key.startswith("sigma")}}
        for copy in range(20)
        for own in members(name, stored_start=False)
    ]
    assert_as_on_the_cpu(name, params, data, steps=7)


if __name__ == "__main__":
    for name in NAMES:
        assert_as_on_the_cpu(name, members(name)[1:], dataset(n=14, d=3), steps=5)
        print(name)
