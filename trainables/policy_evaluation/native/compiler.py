"""From a kernel's Python to machine code that needs nothing of numba to run."""

import importlib
from typing import Any

import numba
import numpy as np
from llvmlite import binding as llvm

from trainables.policy_evaluation.kernels import Compiler
from trainables.policy_evaluation.sampling import Samples

# Full fastmath would assume that nothing is NaN, and divergence must show.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
compiled: Compiler = numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
inlined: Compiler = numba.njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS
)


def c_function(name: str, arguments: str, kinds: tuple[str, ...]) -> Any:
    """The kernel `name` behind a C function of x0, x1, …, which passes it `arguments`.

    Each of `kinds` is a NumPy type's name, with a * for a pointer.
    """
    module, function = name.split(".")
    kernel = getattr(importlib.import_module(f"{__package__}.{module}"), function)
    parameters = ", ".join(f"x{at}" for at in range(len(kinds)))
    scope = {"kernel": kernel, "carray": numba.carray, "Samples": Samples, "__name__": __name__}
    # numba takes no function of *arguments for C, and this text is made of types alone.
    entry = eval(f"lambda {parameters}: kernel({arguments})", scope)
    return numba.cfunc(numba.void(*map(_numba_type, kinds)), **_OPTIONS)(entry)


def _numba_type(kind: str) -> Any:
    number = numba.from_dtype(np.dtype(kind.removesuffix("*")))
    return numba.types.CPointer(number) if kind.endswith("*") else number


def object_code(function: Any, symbol: str, machine: Any) -> bytes | None:
    """A `c_function` as an object file that defines `symbol`, or None if it would call numba.

    It would if the kernel could raise an exception, or allocated an array.
    """
    module = llvm.parse_assembly(function.inspect_llvm())
    module.get_function(function.native_name).name = symbol
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    # With the rest private, LLVM sees that no call fails, and drops the code that would report it.
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    needed = [
        value for value in (*module.functions, *module.global_variables) if value.is_declaration
    ]
    if any(not value.name.startswith("llvm.") for value in needed):
        return None
    return bytes(machine.emit_object(module))
