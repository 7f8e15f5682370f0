"""A float32 matrix product for matrices that fit the processor's cache.

At these sizes BLAS spends much of its time repacking its operands. This keeps a tile of the
result in vector registers instead, and asks only that shapes be padded to whole tiles.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from rl_dropout.kernels.jit import kernel

Floats = NDArray[np.float32]

TILE_ROWS = 4
LANES = 8


def padded(size: int) -> int:
    """The next size that suits both the rows and the columns of a product."""
    return -(-size // LANES) * LANES


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % 64 // 4
    return spare[start : start + size].reshape(shape)


@intrinsic  # type: ignore[untyped-decorator]
def copy_row(_: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    """For kernels: target[target_row, :width] = source[source_row], as one `memcpy`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        starts = []
        for kind, value, row in ((target, *arguments[:2]), (source, *arguments[2:])):
            array = context.make_array(kind)(context, builder, value)
            starts.append(
                cgutils.get_item_pointer(context, builder, kind, array, [row, row.type(0)])
            )
        cgutils.raw_memcpy(builder, *starts, builder.extract_value(array.shape, 1), array.itemsize)

    is_valid = target.dtype == source.dtype and target.layout == source.layout == "C"
    return (types.void(target, types.intp, source, types.intp), emit) if is_valid else None


def _tile(vectors: int) -> Any:
    """An intrinsic for TILE_ROWS × `vectors` vectors of `affine`, at (row, column, depth)."""
    vector = ir.VectorType(ir.FloatType(), LANES)
    first_lane = ir.Constant(ir.IntType(32), 0)
    every_lane = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row, column, depth = cgutils.unpack_tuple(builder, arguments[5])
        is_layer = signature.args[3] != types.none

        def address(operand: int, *index: Any) -> Any:
            kind = signature.args[operand]
            array = context.make_array(kind)(context, builder, arguments[operand])
            return cgutils.get_item_pointer(context, builder, kind, array, index)

        def vector_at(operand: int, *index: Any) -> Any:
            return builder.bitcast(address(operand, *index), vector.as_pointer())

        def spread(scalar: Any) -> Any:
            first = builder.insert_element(vector(None), scalar, first_lane)
            return builder.shuffle_vector(first, first, every_lane)

        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{LANES}f32"
        )
        rows = [builder.add(row, row.type(offset)) for offset in range(TILE_ROWS)]
        columns = [builder.add(column, row.type(offset * LANES)) for offset in range(vectors)]
        starts = [
            builder.load(vector_at(3, at), align=4) if is_layer else vector(None) for at in columns
        ]
        sums = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            rights = [builder.load(vector_at(1, loop.index, at), align=4) for at in columns]
            for index, totals in zip(rows, sums, strict=True):
                left = spread(builder.load(address(0, index, loop.index)))
                for right, total in zip(rights, totals, strict=True):
                    added = builder.call(multiply_add, [left, right, builder.load(total)])
                    builder.store(added, total)
        for index, totals in zip(rows, sums, strict=True):
            for at, total in zip(columns, totals, strict=True):
                value, floor = builder.load(total), spread(arguments[4])
                if is_layer:  # In this order a NaN stays a NaN.
                    value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
                builder.store(value, vector_at(2, index, at), align=4)

    def typed(_: Any, left: Any, right: Any, out: Any, biases: Any, floor: Any, at: Any) -> Any:
        return types.void(left, right, out, biases, types.float32, at), emit

    return intrinsic(typed)


_wide_tile, _medium_tile, _narrow_tile = _tile(3), _tile(2), _tile(1)


@kernel
def affine(
    left: Floats, right: Floats, out: Floats, depth: int, biases: Floats | None, floor: np.float32
) -> None:
    """out = maximum(left[:, :depth] @ right[:depth] + biases, floor): a layer, with its ReLU.

    `out` has a multiple of TILE_ROWS rows and of LANES columns. All but `left`, which may be a
    transposed view, are C-contiguous.
    """
    rows, columns = out.shape
    column = 0
    while column < columns:
        vectors = (columns - column) // LANES
        if vectors == 1:
            for row in range(0, rows, TILE_ROWS):
                _narrow_tile(left, right, out, biases, floor, (row, column, depth))
            column += LANES
        elif vectors == 2 or vectors == 4:  # A narrow tile runs at half speed: leave none over.
            for row in range(0, rows, TILE_ROWS):
                _medium_tile(left, right, out, biases, floor, (row, column, depth))
            column += 2 * LANES
        else:
            for row in range(0, rows, TILE_ROWS):
                _wide_tile(left, right, out, biases, floor, (row, column, depth))
            column += 3 * LANES


@kernel
def matmul(left: Floats, right: Floats, out: Floats, depth: int) -> None:
    """out = left[:, :depth] @ right[:depth], with the shapes of `affine`."""
    affine(left, right, out, depth, None, np.float32(-np.inf))
