"""16 floats as one SIMD value, loaded from and stored to float32 or bfloat16.

Numba leaves a loop over a few dozen channels scalar, and has no vector `exp`. LLVM lowers these vectors to whatever
the processor has. NumPy has no bfloat16, so arrays hold its bits as int16.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from allpairs.kernels.jit import inlined
from allpairs.kernels.simd import intrinsic

LANES = 16
Vector: TypeAlias = Any

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(ir.IntType(32), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)
_LEAST_EXPONENT = -40.0  # smaller powers would lead to subnormal numbers, which are slow
_ROUNDER = 1.5 * 2**23 + 127  # adding this rounds to a whole number, and leaves its biased exponent in the low bits


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("Vector")
register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOATS))


def _words(value: int) -> Any:
    return _WORDS([value] * LANES)


def _vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """The arguments, with each number repeated in every lane."""

    def repeated(kind: Any, value: Any) -> Any:
        number = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _words(0))

    pairs = zip(signature.args, arguments, strict=True)
    return [value if kind == _VECTOR else repeated(kind, value) for kind, value in pairs]


def _lower_operator(instruction: str, *functions: Callable[..., Any]) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*_vectors(context, builder, signature, arguments), flags=("contract",))

    for function in functions:
        type_callable(function)(lambda context: lambda left, right: _VECTOR if _VECTOR in (left, right) else None)
        for kinds in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
            lower_builtin(function, *kinds)(emit)


_lower_operator("fadd", operator.add, operator.iadd)
_lower_operator("fsub", operator.sub)
_lower_operator("fmul", operator.mul)


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    return _VECTOR(number), lambda *call: _vectors(*call)[0]


@intrinsic
def if_greater(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane. A comparison with NaN gives `otherwise`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, then, otherwise = _vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", left, right), then, otherwise)

    return _VECTOR(left, right, then, otherwise), emit


@intrinsic
def _swapped(typing: Any, vector: Any, distance: Any) -> Any:
    """Each lane changes places with the one at this distance, a constant power of two."""
    if not isinstance(distance, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        order = [lane ^ distance.literal_value for lane in range(LANES)]
        return builder.shuffle_vector(arguments[0], arguments[0], _WORDS(order))

    return _VECTOR(_VECTOR, distance), emit


@intrinsic
def _low_bits_as_exponent(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(arguments[0], _WORDS), _words(23)), _FLOATS)

    return _VECTOR(_VECTOR), emit


@intrinsic
def first_lane(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], ir.IntType(32)(0))

    return types.float32(_VECTOR), emit


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Of LANES elements from table[row, first]."""
    kind, (table, row, first, *_) = signature.args[0], arguments
    table = context.make_array(kind)(context, builder, table)
    if context.enable_boundscheck:
        last = builder.add(first, first.type(LANES - 1))
        cgutils.get_item_pointer(context, builder, kind, table, [row, last], boundscheck=True)
    pointer = cgutils.get_item_pointer(context, builder, kind, table, [row, first])
    return builder.bitcast(pointer, (_FLOATS if kind.dtype == types.float32 else _HALVES).as_pointer())


@intrinsic
def load(typing: Any, table: Any, row: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, signature, arguments), align=2)
        if table.dtype == types.float32:
            return value
        return builder.bitcast(builder.shl(builder.zext(value, _WORDS), _words(16)), _FLOATS)

    return _VECTOR(table, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, table: Any, row: Any, first: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = arguments[3]
        if table.dtype != types.float32:  # round to the nearest bfloat16, and ties to the even one
            bits = builder.bitcast(value, _WORDS)
            half = builder.add(builder.and_(builder.lshr(bits, _words(16)), _words(1)), _words(0x7FFF))
            value = builder.trunc(builder.lshr(builder.add(bits, half), _words(16)), _HALVES)
        builder.store(value, _address(context, builder, signature, arguments), align=2)

    return types.void(table, types.intp, types.intp, _VECTOR), emit


@inlined
def maximum(left: Vector, right: Vector) -> Vector:
    """NaN on the right is kept."""
    return if_greater(left, right, left, right)


@inlined
def sum_of_lanes(vector: Vector) -> float:
    vector += _swapped(vector, 8)
    vector += _swapped(vector, 4)
    vector += _swapped(vector, 2)
    return first_lane(vector + _swapped(vector, 1))


@inlined
def max_of_lanes(vector: Vector) -> float:
    vector = maximum(vector, _swapped(vector, 8))
    vector = maximum(vector, _swapped(vector, 4))
    vector = maximum(vector, _swapped(vector, 2))
    return first_lane(maximum(vector, _swapped(vector, 1)))


@inlined
def exp(x: Vector) -> Vector:
    """For x ≤ 0, to within 2e-7: a power of two, times Taylor's series for the rest."""
    x = maximum(_LEAST_EXPONENT, x)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * math.log(2)
    series = 1 / 6 + rest * (1 / 24 + rest * (1 / 120 + rest * (1 / 720)))
    return _low_bits_as_exponent(rounded) * (1 + rest * (1 + rest * (1 / 2 + rest * series)))
