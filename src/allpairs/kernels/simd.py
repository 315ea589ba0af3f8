"""A SIMD vector of 32 uint32 for Numba. It holds the rows of a patch's bit mask, or the pixels of one row.

Numba unrolls loops this short into scalar code. LLVM lowers these vectors to whatever the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

LANES = 32  # a power of two: LLVM splits other widths into scalars
Lanes: TypeAlias = Any

# Retyped for mypy, since callers leave out an intrinsic's first parameter.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic

_WORD = ir.IntType(32)
_VECTOR = ir.VectorType(_WORD, LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_BLANK = ir.Constant(_VECTOR, None)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR))


def _lower_operator(function: Callable[..., Any], instruction: str) -> None:
    """Define `lanes op lanes`, and `lanes op integer` with that integer in every lane."""
    type_callable(function)(lambda context: lambda left, right: _LANES if left == _LANES else None)

    @lower_builtin(function, _LANES, _LANES)
    @lower_builtin(function, _LANES, types.Integer)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = arguments
        if signature.args[1] != _LANES:
            word = context.cast(builder, right, signature.args[1], types.uint32)
            right = builder.shuffle_vector(builder.insert_element(_BLANK, word, _WORD(0)), _BLANK, _BLANK)
        return getattr(builder, instruction)(left, right)


_lower_operator(operator.add, "add")
_lower_operator(operator.sub, "sub")
_lower_operator(operator.mul, "mul")
_lower_operator(operator.or_, "or_")
_lower_operator(operator.and_, "and_")
_lower_operator(operator.lshift, "shl")
_lower_operator(operator.rshift, "lshr")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any = _VECTOR) -> Any:
    """A pointer to LANES elements from table[line, first]. They may run into the next line of the table."""
    table_type, (table, line, first, *_) = signature.args[0], arguments
    table = context.make_array(table_type)(context, builder, table)
    start = builder.add(builder.mul(line, builder.extract_value(table.shape, table_type.ndim - 1)), first)
    if context.enable_boundscheck:
        for end in (start, builder.add(start, start.type(LANES - 1))):
            cgutils.do_boundscheck(context, builder, end, table.nitems)
    return builder.bitcast(builder.gep(table.data, [start]), vector.as_pointer())


@intrinsic
def load(typing: Any, table: Any, line: Any, first: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _LANES(table, types.intp, types.intp), emit


@intrinsic
def gather_pairs(typing: Any, table: Any, places: Any) -> Any:
    """For each lane, table[place] + 256 · table[place + 1], from a row of bytes on a little-endian CPU."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, pair = context.make_array(signature.args[0])(context, builder, arguments[0]), ir.IntType(16)
        pairs = ir.Constant(ir.VectorType(pair, LANES), None)
        for lane in map(_WORD, range(LANES)):
            place = builder.zext(builder.extract_element(arguments[1], lane), cgutils.intp_t)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, builder.add(place, place.type(1)), table.nitems)
            address = builder.bitcast(builder.gep(table.data, [place]), pair.as_pointer())
            pairs = builder.insert_element(pairs, builder.load(address, align=1), lane)
        return builder.zext(pairs, _VECTOR)

    return _LANES(table, _LANES), emit


@intrinsic
def store(typing: Any, table: Any, line: Any, first: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(table, types.intp, types.intp, _LANES), emit


@intrinsic
def merge_bytes(typing: Any, table: Any, line: Any, first: Any, lanes: Any) -> Any:
    """OR the lanes, capped at 255, into a table of bytes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, white = _address(context, builder, signature, arguments, _BYTES), _VECTOR([255] * LANES)
        capped = builder.select(builder.icmp_unsigned("<", arguments[3], white), arguments[3], white)
        builder.store(builder.or_(builder.load(address, align=1), builder.trunc(capped, _BYTES)), address, align=1)

    return types.void(table, types.intp, types.intp, _LANES), emit


@intrinsic
def one_lane_up(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.shuffle_vector(_BLANK, arguments[0], _VECTOR(list(range(LANES - 1, 2 * LANES - 1))))

    return _LANES(_LANES), emit


@intrinsic
def lit_lanes(typing: Any, lanes: Any) -> Any:
    """A bit for each lane that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(builder.icmp_unsigned("!=", arguments[0], _BLANK), ir.IntType(LANES))

    return types.uint32(_LANES), emit
