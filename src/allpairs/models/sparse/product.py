"""A matrix product over listed rows, with no copy to gather or scatter them.

Its inner loop keeps a tile of sums in SIMD registers. Numba would keep them in memory, so it is in LLVM's terms.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from allpairs.kernels.jit import inlined
from allpairs.kernels.simd import intrinsic

TILE_ROWS = 8
WIDEST_TILE = 32
# Without AVX-512 the registers hold a quarter of that tile. A flat one needs the fewest loads for its products.
_ROWS, _TILE_COLUMNS = (TILE_ROWS, WIDEST_TILE) if binding.get_host_cpu_features().get("avx512f") else (4, 16)

_VECTOR = ir.VectorType(ir.FloatType(), _TILE_COLUMNS)
_FIRST_LANE = ir.Constant(ir.VectorType(ir.IntType(32), _TILE_COLUMNS), None)
_FUSED = ("contract",)


@intrinsic
def _add_tile(
    typing: Any, c: Any, c_rows: Any, a: Any, a_rows: Any, a_columns: Any, b: Any, b_rows: Any, top: Any, left: Any
) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        c, c_rows, a, a_rows, a_columns, b, b_rows = (
            (kind, context.make_array(kind)(context, builder, value))
            for kind, value in zip(signature.args[:-2], arguments, strict=False)
        )
        top, left = arguments[-2:]

        def address(array: Any, *indices: Any) -> Any:
            kind, value = array
            return cgutils.get_item_pointer(
                context, builder, kind, value, indices, boundscheck=context.enable_boundscheck
            )

        def listed(array: Any, place: Any) -> Any:
            return builder.sext(builder.load(address(array, place)), top.type)

        def vector_at(array: Any, row: Any) -> Any:
            return builder.bitcast(address(array, row, left), _VECTOR.as_pointer())

        places = [builder.add(top, top.type(n)) for n in range(_ROWS)]
        targets = [vector_at(c, listed(c_rows, place)) for place in places]
        sources = [listed(a_rows, place) for place in places]
        sums = [cgutils.alloca_once_value(builder, builder.load(target, align=4)) for target in targets]
        with cgutils.for_range(builder, b_rows[1].nitems) as loop:
            column, factors = listed(a_columns, loop.index), vector_at(b, listed(b_rows, loop.index))
            factors = builder.load(factors, align=4)
            for total, source in zip(sums, sources, strict=True):
                value = builder.insert_element(_VECTOR(None), builder.load(address(a, source, column)), top.type(0))
                term = builder.fmul(builder.shuffle_vector(value, value, _FIRST_LANE), factors, flags=_FUSED)
                builder.store(builder.fadd(builder.load(total), term, flags=_FUSED), total)
        for total, target in zip(sums, targets, strict=True):
            builder.store(builder.load(total), target, align=4)

    return types.void(c, c_rows, a, a_rows, a_columns, b, b_rows, types.intp, types.intp), emit


@inlined
def add_product(
    c: np.ndarray,
    c_rows: np.ndarray,
    a: np.ndarray,
    a_rows: np.ndarray,
    a_columns: np.ndarray,
    b: np.ndarray,
    b_rows: np.ndarray,
) -> None:
    """c[c_rows] += a[a_rows][:, a_columns] @ b[b_rows], in float32 and whole tiles."""
    for left in range(0, c.shape[1], _TILE_COLUMNS):
        for top in range(0, len(c_rows), _ROWS):
            _add_tile(c, c_rows, a, a_rows, a_columns, b, b_rows, top, left)
