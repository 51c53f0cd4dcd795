"""Reads a pickled pandas frame (pandas 1 to 3) without running anything in it.

Nothing is unpickled. The file's instructions are parsed into a tree of inert `_Call` records, and
the columns are then copied out of the places where pandas is known to put them.
"""

import math
import pickletools
import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainables.errors import DataError

MAX_BYTES = 1 << 31
MAX_INSTRUCTIONS = 3_000_000
"""A numeric column takes a few, and each cell of a text or object column one or two."""

# Classes move between a package's modules from one version to the next, so only the package counts.
_KNOWN = {
    "builtins": "bytearray bytes object slice",
    "copyreg": "_reconstructor",
    "_codecs": "encode",
    "functools": "partial",
    "numpy": "_frombuffer _reconstruct dtype ndarray scalar",
    "pandas": "DataFrame BlockManager _unpickle_block new_block _new_Index Index RangeIndex "
    "Int64Index UInt64Index Float64Index NA StringDtype StringArray ArrowStringArray "
    "ArrowStringArrayNumpySemantics __pyx_unpickle_NDArrayBacked",
    "pyarrow": "_restore_array py_buffer type_for_alias",
}
_OLD_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_LITERAL = re.compile(r"(SHORT_)?(BIN)?(INT|LONG|FLOAT|UNICODE|BYTES|BYTEARRAY)\d?")
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class Frame:
    """Column names, index labels and one array for each column, which must not be written to.

    Text and mixed columns have dtype object. There, a missing text is None or NaN, and so is a
    cell that holds anything but a number, a truth value or text.
    """

    columns: list[Any]
    index: list[Any]
    arrays: list[NDArray[Any]]

    def __getitem__(self, column: object) -> NDArray[Any]:
        return self.arrays[self.columns.index(column)]


def read_frame(path: str | Path) -> Frame:
    """The frame that `DataFrame.to_pickle` wrote to `path`. Raises `DataError`."""
    try:
        size = Path(path).stat().st_size
        if size > MAX_BYTES:
            raise DataError(f"a pickled frame may have at most {MAX_BYTES:,} bytes.")
        return _Decoder(size).frame(_parse(Path(path).read_bytes()))
    except OSError as error:
        raise DataError(f"{path}: cannot be read: {error.strerror}.") from None
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    except _MALFORMED:
        raise DataError(f"{path}: is truncated, damaged or not a pickled pandas frame.") from None


@dataclass(eq=False, repr=False)
class _Call:
    """What the pickle would call, with which arguments, and the state that it would then set."""

    name: str
    args: Any = ()
    state: Any = None


def _global(module: str, name: str) -> _Call:
    package = _OLD_MODULES.get(module, module.partition(".")[0])
    if name not in _KNOWN.get(package, "").split():
        asked = ascii(".".join([module, name])[:200])[1:-1]
        raise DataError(
            f"refused, as it asks for {asked}. "
            "Only a pandas frame of numbers, truth values and text is read from a pickle."
        )
    return _Call(name)


def _parse(pickled: bytes) -> Any:
    """Even a restricted `pickle.Unpickler` allocates and hashes whatever the file tells it to."""
    stacks: list[list[Any]] = [[]]  # one more for each open MARK
    memo: dict[str, Any] = {}
    arg: Any
    for count, (opcode, arg, _) in enumerate(pickletools.genops(pickled)):
        if count > MAX_INSTRUCTIONS:
            raise DataError(f"has over {MAX_INSTRUCTIONS:,} pickle instructions.")
        op, taken = opcode.name, opcode.stack_before
        if pickletools.markobject in taken:
            items = stacks.pop()
        else:
            keeps_target = op in ("APPEND", "SETITEM", "BUILD", "MEMOIZE")
            items = [stacks[-1].pop() for _ in range(len(taken) - keeps_target)][::-1]
        stack = stacks[-1]
        match op:
            case "STOP":
                return items[0]
            case "MARK":
                stacks.append([])
            case "MEMOIZE" | "PUT" | "BINPUT" | "LONG_BINPUT":
                memo[str(len(memo) if arg is None else arg)] = stack[-1]
            case "GET" | "BINGET" | "LONG_BINGET":
                stack.append(memo[str(arg)])
            case "TUPLE" | "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(items))
            case "LIST" | "EMPTY_LIST":
                stack.append(items)
            case "APPEND" | "APPENDS":
                stack[-1].extend(items)
            case "DICT" | "EMPTY_DICT" | "SETITEM" | "SETITEMS":
                if op.endswith("DICT"):
                    stack.append({})
                pairs = zip(items[::2], items[1::2], strict=True)
                stack[-1].update(pair for pair in pairs if isinstance(pair[0], str))
            case "GLOBAL" | "INST":
                stack.append(_global(*arg.split(" ")))
            case "STACK_GLOBAL" if all(isinstance(item, str) for item in items):
                stack.append(_global(*items))
            case "REDUCE" | "NEWOBJ":
                stack.append(_Call(items[0].name, items[1]))
            case "BUILD":
                stack[-1].state = items[0]
            case "READONLY_BUFFER":
                stack.extend(items)
            case _ if op in _CONSTANTS or _LITERAL.fullmatch(op):
                stack.append(_CONSTANTS.get(op, arg))
            case _ if op not in ("PROTO", "FRAME", "POP", "POP_MARK"):
                raise ValueError(op)
    raise ValueError("no STOP")


def _class_of(node: Any) -> str:
    if not isinstance(node, _Call):
        return ""
    made_by_helper = node.name in ("_reconstructor", "_new_Index", "__pyx_unpickle_NDArrayBacked")
    return str(node.args[0].name) if made_by_helper else node.name


def _dtype(node: _Call) -> np.dtype[Any]:
    code, order = node.args[0], node.state[1]
    if not re.fullmatch(r"[biufUO]\d{1,6}", code) or order not in ("<", ">", "|", "="):
        raise DataError("holds a column that is not of numbers, truth values or text.")
    dtype: np.dtype[Any] = np.dtype("O" if code[0] == "O" else order + code)
    return dtype


class _Decoder:
    """Turns the tree into arrays. Anything out of place raises one of `_MALFORMED`."""

    def __init__(self, file_size: int) -> None:
        # A pickle can refer to one buffer any number of times, but an honest frame has no need to.
        self._budget = 8 * file_size + 10_000
        self._scalars: dict[_Call, Any] = {}

    def frame(self, root: Any) -> Frame:
        if _class_of(root) != "DataFrame":
            raise DataError("holds something other than a pandas frame.")
        manager = root.state.get("_mgr") or root.state["_data"]
        if manager.state is None:
            axes, blocks = manager.args[1], [block.args[:2] for block in manager.args[0]]
        else:  # before pandas 1.3
            saved = manager.state[3]["0.14.1"]
            axes, blocks = saved["axes"], [(b["values"], b["mgr_locs"]) for b in saved["blocks"]]
        columns, index = (self._labels(axis) for axis in axes)
        arrays: dict[int, NDArray[Any]] = {}
        for values, places in blocks:
            if places.name == "slice":
                positions = range(len(columns))[slice(*places.args)]
            else:
                positions = self._array(places).tolist()
            self._spend(len(positions))
            rows = self._array(values).reshape(len(positions), len(index))
            arrays.update(zip(positions, rows, strict=True))
        return Frame(columns, index, [arrays[position] for position in range(len(columns))])

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise DataError("describes far more data than it holds.")

    def _labels(self, node: _Call) -> list[Any]:
        fields = node.args[1]
        if _class_of(node) != "RangeIndex":
            return list(self._array(fields["data"]).ravel().tolist())
        ends = [fields[key] for key in ("start", "stop", "step")]
        if any(end.bit_length() > 64 for end in ends):
            raise ValueError("not an index")
        labels = range(*ends)
        self._spend(len(labels))
        return list(labels)

    def _array(self, node: _Call) -> NDArray[Any]:
        kind, state = _class_of(node), node.state
        if kind == "StringArray":
            return self._array(state["_ndarray"] if isinstance(state, dict) else state[1])
        if kind.startswith("ArrowStringArray"):
            return self._arrow_text(state.get("_pa_array") or state["_data"])
        if kind == "_frombuffer":
            data, dtype, shape, order, *axes = node.args
            if order == "K":  # in memory order, with the axes to restore
                return self._values(data, dtype, shape).reshape(shape).transpose(*axes)
        else:
            _, shape, dtype, fortran, data = state
            order = "F" if fortran else "C"
        return self._values(data, dtype, shape).reshape(shape, order=order)

    def _values(self, data: Any, dtype_node: _Call, shape: tuple[int, ...]) -> NDArray[Any]:
        dtype = _dtype(dtype_node)
        if len(shape) > 2 or not all(isinstance(side, int) and side >= 0 for side in shape):
            raise ValueError("not a table")
        if dtype.hasobject:
            self._spend(len(data))
            return np.array([self._cell(cell) for cell in data], object)
        if math.prod(shape) == 0:
            return np.empty(0, dtype)
        return np.frombuffer(self._bytes(data), dtype).astype(dtype.newbyteorder("="), copy=False)

    def _cell(self, node: Any) -> Any:
        if _class_of(node) != "scalar":
            return node if isinstance(node, int | float | str) else None
        if node not in self._scalars:
            dtype, data = _dtype(node.args[0]), self._bytes(node.args[1])
            self._scalars[node] = np.frombuffer(data, dtype).item() if data else ""
        return self._scalars[node]

    def _bytes(self, node: Any) -> bytes | bytearray:
        if isinstance(node, _Call):  # encode(text, "latin1"), or a buffer around other bytes
            self._spend(1)
            inner: Any = node.args[0] if node.args else b""
            return self._bytes(inner.encode("latin1") if node.name == "encode" else inner)
        if not isinstance(node, bytes | bytearray):
            raise TypeError("not bytes")
        self._spend(len(node))
        return node

    def _arrow_text(self, node: _Call) -> NDArray[Any]:
        kind, length, _, first, (present, ends, text), *_ = node.args[0]
        width = {"string": "<i4", "large_string": "<i8"}[str.lower(kind.args[0])]
        offsets = np.frombuffer(self._bytes(ends), width)[first:][: length + 1]
        if (offsets < 0).any() or (np.diff(offsets) < 0).any():
            raise ValueError("overlapping texts")
        data = self._bytes(text)
        cells = np.array([data[a:b].decode() for a, b in pairwise(offsets.tolist())], object)
        if present is not None:
            bits = np.unpackbits(np.frombuffer(self._bytes(present), np.uint8), bitorder="little")
            cells[bits[first:][:length] == 0] = None
        return cells
