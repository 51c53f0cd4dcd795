"""SIMD values for numba: eight float64 for each member of a team, with +, − and ×.

Left to vectorise the kernels' short loops by itself, LLVM uses half of an AVX-512 register and adds
overlap checks and remainder loops that cost as much as the arithmetic. It splits these values into
whatever registers the machine has. A team is a tuple of members' positions: they go through a loop
together, so a row that they share is loaded once. Numbers and shared lanes broadcast over a team.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from trainables.policy_evaluation.kernels import Compiler
from trainables.policy_evaluation.native.layout import LANES

_INT = ir.IntType(32)
_POINTER = types.CPointer(types.float64)
_intrinsic: Compiler = intrinsic


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, members: int) -> None:
        super().__init__(f"lanes({members})")
        self.members = members


def _vector(count: int) -> Any:
    return ir.VectorType(ir.DoubleType(), count)


register_model(_Lanes)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _vector(kind.members * LANES))
)


def _size(kind: Any) -> int:
    """How many members a tuple or some lanes stand for; 1 for anything else."""
    return len(kind) if isinstance(kind, types.BaseTuple) else getattr(kind, "members", 1)


def _items(builder: Any, value: Any) -> list[Any]:
    many = isinstance(value.type, ir.ArrayType)
    return list(cgutils.unpack_tuple(builder, value)) if many else [value]


def _pick(builder: Any, value: Any, lanes: Any) -> Any:
    order = ir.Constant(ir.VectorType(_INT, len(lanes)), list(lanes))
    return builder.shuffle_vector(value, value, order)


def _widened(builder: Any, value: Any, count: int) -> Any:
    if not isinstance(value.type, ir.VectorType):
        value = builder.insert_element(_vector(1)(None), value, _INT(0))
    return _pick(builder, value, [lane % value.type.count for lane in range(count)])


def _joined(builder: Any, parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    both = ir.Constant(ir.VectorType(_INT, 2 * LANES), list(range(2 * LANES)))
    return builder.shuffle_vector(*parts, both)


def _addresses(builder: Any, pointers: Any, index: Any, kind: Any) -> list[Any]:
    places = (builder.gep(pointer, [index]) for pointer in _items(builder, pointers))
    return [builder.bitcast(place, kind.as_pointer()) for place in places]


@_intrinsic
def team_at(typing: Any, offsets: Any, first: Any, members: Any) -> Any:
    """`first` plus each of `offsets`, (0,) or (0, 1). The last member fills a short team twice."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = [builder.add(values[1], offset) for offset in _items(builder, values[0])]
        exists = [builder.icmp_signed("<", position, values[2]) for position in wanted]
        team = [builder.select(*pair, values[1]) for pair in zip(exists, wanted, strict=True)]
        return cgutils.pack_array(builder, team)

    return offsets(offsets, types.intp, types.intp), emit


@_intrinsic
def row(typing: Any, array: Any, first: Any, *rest: Any) -> Any:
    """A pointer to array[first, *rest, 0], or one for each member if `first` is a team.

    Unlike a view, it costs no reference counting.
    """
    is_team = isinstance(first, types.BaseTuple)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        fields = context.make_array(array)(context, builder, values[0])
        tail = [*cgutils.unpack_tuple(builder, values[2]), context.get_constant(types.intp, 0)]
        pointers = [
            cgutils.get_item_pointer(context, builder, array, fields, [index, *tail])
            for index in _items(builder, values[1])
        ]
        return cgutils.pack_array(builder, pointers) if is_team else pointers[0]

    result = types.UniTuple(_POINTER, len(first)) if is_team else _POINTER
    indices = types.StarArgTuple.from_types([types.intp] * len(rest))
    return result(array, first if is_team else types.intp, indices), emit


@_intrinsic
def load(typing: Any, pointers: Any, index: Any) -> Any:
    """The eight numbers from pointer[index] on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(builder, values[0], values[1], _vector(LANES))
        return _joined(builder, [builder.load(place, align=8) for place in places])

    return _Lanes(_size(pointers))(pointers, types.intp), emit


@_intrinsic
def store(typing: Any, pointers: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for at, place in enumerate(_addresses(builder, values[0], values[1], _vector(LANES))):
            own = _pick(builder, values[2], range(at * LANES, (at + 1) * LANES))
            builder.store(own, place, align=8)

    return types.none(pointers, types.intp, _Lanes(_size(pointers))), emit


@_intrinsic
def load_one(typing: Any, pointers: Any, index: Any) -> Any:
    """Each member's pointer[index], in all its lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        places = _addresses(builder, values[0], values[1], ir.DoubleType())
        return _joined(builder, [_widened(builder, builder.load(at), LANES) for at in places])

    return _Lanes(_size(pointers))(pointers, types.intp), emit


@_intrinsic
def store_one(typing: Any, pointers: Any, index: Any, lanes: Any) -> Any:
    """The reverse of `load_one`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for at, place in enumerate(_addresses(builder, values[0], values[1], ir.DoubleType())):
            builder.store(builder.extract_element(values[2], _INT(at * LANES)), place)

    return types.none(pointers, types.intp, _Lanes(_size(pointers))), emit


@_intrinsic
def zeros(typing: Any, team: Any) -> Any:
    return _Lanes(len(team))(team), lambda *_: _vector(len(team) * LANES)(None)


@_intrinsic
def total(typing: Any, lanes: Any) -> Any:
    """Each member's sum, in all its lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (value,) = values
        for distance in (4, 2, 1):
            partners = [lane ^ distance for lane in range(value.type.count)]
            value = builder.fadd(value, _pick(builder, value, partners))
        return value

    return lanes(lanes), emit


@_intrinsic
def prefetch(typing: Any, pointers: Any, index: Any) -> Any:
    """Start to bring pointer[index] into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for place in _addresses(builder, values[0], values[1], ir.IntType(8)):
            kind = ir.FunctionType(ir.VoidType(), [place.type, _INT, _INT, _INT])
            function = builder.module.declare_intrinsic("llvm.prefetch", [place.type], kind)
            builder.call(function, [place, _INT(0), _INT(3), _INT(1)])  # to read, soon, data

    return types.none(pointers, types.intp), emit


def _define(function: Any, instruction: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        kinds = [kind for kind in (left, right) if kind != types.float64]
        if kinds and all(isinstance(kind, _Lanes) for kind in kinds):
            return max(kinds, key=_size)
        return None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = signature.return_type.members * LANES
        operands = (_widened(builder, value, count) for value in values)
        return getattr(builder, instruction)(*operands, flags=("contract",))

    type_callable(function)(lambda context: typer)
    for pair in ((_Lanes, _Lanes), (_Lanes, types.float64), (types.float64, _Lanes)):
        lower_builtin(function, *pair)(emit)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
