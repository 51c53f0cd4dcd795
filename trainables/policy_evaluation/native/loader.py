"""Runs a kernel from machine code that is cached on disk.

numba's own cache needs numba, which takes over a second to start in every worker. Here numba is
imported only to compile, and llvmlite alone loads the result.
"""

import contextlib
import ctypes
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import llvmlite
import numpy as np
from llvmlite import binding as llvm

from trainables import caches
from trainables.policy_evaluation.sampling import Samples

_HERE = Path(__file__).parent
_SYMBOL = "kernel"
_SCALARS = {bool: "bool", int: "int64", float: "float64"}
_DIGEST_BYTES = hashlib.sha256().digest_size


def run(name: str, *arguments: Any) -> None:
    """Call `name`, a "module.function" of this package, without the GIL.

    It may be given numbers, C-contiguous arrays, `Samples`, and tuples, which are compiled in.
    """
    flat: list[tuple[str, Any]] = []
    text = _flatten(arguments, flat)
    kinds, values = zip(*flat, strict=True)
    _function(name, text, kinds)(*values)


def _flatten(arguments: Iterable[Any], flat: list[tuple[str, Any]]) -> str:
    """Add C values and their kinds to `flat`. Return Python that rebuilds `arguments` from them."""
    texts = []
    for argument in arguments:
        name = f"x{len(flat)}"
        if isinstance(argument, np.ndarray):
            if not (argument.flags.c_contiguous and argument.dtype.isnative):
                raise ValueError("a kernel's arrays must be C-contiguous, in native byte order")
            flat.append((f"{argument.dtype.char}*", argument.ctypes.data))
            texts.append(f"carray({name}, ({_flatten(argument.shape, flat)},))")
        elif isinstance(argument, Samples):
            texts.append(f"Samples({_flatten(argument, flat)})")
        elif isinstance(argument, tuple):
            texts.append(repr(argument))
        else:
            flat.append((_SCALARS[type(argument)], argument))
            texts.append(name)
    return ", ".join(texts)


@functools.cache
def _function(name: str, arguments: str, kinds: tuple[str, ...]) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, features = llvm.get_process_triple(), llvm.get_host_cpu_name(), _cpu_features()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu, features, opt=3, jit=True)
    sources = [file.read_bytes() for file in sorted(_HERE.glob("*.py"))]
    key = (sources, Samples._fields, arguments, kinds, llvmlite.__version__, triple, cpu, features)
    file_name = f"{name}-{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.bin"
    files = [folder / file_name for folder in _folders()]

    code = _read(files)
    if code is None:
        from trainables.policy_evaluation.native import compiler

        compiled = compiler.c_function(name, arguments, kinds)
        code = compiler.object_code(compiled, _SYMBOL, machine)
        if code is None:
            return _callable(compiled.address, kinds, owner=compiled)
        _write(files, code)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return _callable(engine.get_function_address(_SYMBOL), kinds, owner=engine)


def _cpu_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on every platform
        return ""


def _callable(address: int, kinds: tuple[str, ...], owner: object) -> Any:
    types = [
        ctypes.c_void_p if kind.endswith("*") else np.ctypeslib.as_ctypes_type(kind)
        for kind in kinds
    ]
    function: Any = ctypes.CFUNCTYPE(None, *types)(address)
    function.owner = owner  # the code lives as long as it does
    return function


def _folders() -> list[Path]:
    """Where code is looked for. It is written to the first that allows it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen)]
    return [_HERE / "__pycache__", caches.folder() / "kernels"]


def _read(files: list[Path]) -> bytes | None:
    for file in files:
        with contextlib.suppress(OSError):
            stored = file.read_bytes()
            digest, code = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if digest == hashlib.sha256(code).digest():
                return code
    return None


def _write(files: list[Path], code: bytes) -> None:
    """Workers may write at once: a file that is unfinished, or a mixture, fails its digest."""
    for file in files:
        with contextlib.suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(hashlib.sha256(code).digest() + code)
            return
