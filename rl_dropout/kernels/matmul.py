"""A float32 matrix product for matrices that fit the processor's cache.

At these sizes BLAS spends much of its time repacking its operands. This keeps a tile of the
result in vector registers instead, and asks only that widths be padded to whole vectors.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from rl_dropout.kernels.arrays import Floats, Indices, item_pointer
from rl_dropout.kernels.jit import inlined_kernel, inner_kernel

TILE_ROWS = 4
LANES = 8
# With more and wider registers, wider tiles fit. Every width gives the same bits.
_HAS_AVX_512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]


def padded(size: int) -> int:
    """The next size that suits the columns of a product."""
    return -(-size // LANES) * LANES


def _spread(builder: Any, scalar: Any, vector: Any) -> Any:
    first = builder.insert_element(vector(None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


def _multiply_add(builder: Any, scalar: Any, right: Any, total: Any) -> Any:
    vector = right.type
    function = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{vector.count}f32"
    )
    return builder.call(function, [_spread(builder, scalar, vector), right, total])


def _tile(*lanes: int, height: int = TILE_ROWS) -> Any:
    """An intrinsic for `height` rows of `affine`, at (row, column, depth).

    Each row is held in vectors of these lengths. A single row may be a list of where it is 1.
    """
    vectors = [ir.VectorType(ir.FloatType(), length) for length in lanes]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        row, column, depth = cgutils.unpack_tuple(builder, arguments[5])
        is_list = signature.args[0].dtype == types.int32
        rows = [builder.add(row, row.type(offset)) for offset in range(height)]

        def address(operand: int, *index: Any) -> Any:
            kind = signature.args[operand]
            return item_pointer(context, builder, kind, arguments[operand], *index)

        def pointers(operand: int, *index: Any) -> Iterator[Any]:
            for offset, vector in zip(itertools.accumulate((0, *lanes)), vectors, strict=False):
                start = address(operand, *index, builder.add(column, column.type(offset)))
                yield builder.bitcast(start, vector.as_pointer())

        def load(operand: int, *index: Any) -> list[Any]:
            return [builder.load(pointer, align=4) for pointer in pointers(operand, *index)]

        def listed(entry: Any) -> Any:
            return builder.sext(builder.load(address(0, row, entry)), row.type)

        starts = load(3)
        sums = [[cgutils.alloca_once_value(builder, start) for start in starts] for _ in rows]
        with cgutils.for_range(builder, depth) as loop:
            rights = load(1, listed(loop.index) if is_list else loop.index)
            for index, totals in zip(rows, sums, strict=True):
                left = ir.FloatType()(1) if is_list else builder.load(address(0, index, loop.index))
                for right, total in zip(rights, totals, strict=True):
                    builder.store(_multiply_add(builder, left, right, builder.load(total)), total)
        for index, totals in zip(rows, sums, strict=True):
            for pointer, total in zip(pointers(2, index), totals, strict=True):
                value = builder.load(total)
                floor = _spread(builder, arguments[4], value.type)
                # In this order a NaN stays a NaN.
                value = builder.select(builder.fcmp_ordered("<", value, floor), floor, value)
                builder.store(value, pointer, align=4)

    def typed(_: Any, left: Any, right: Any, out: Any, biases: Any, floor: Any, at: Any) -> Any:
        return types.void(left, right, out, biases, types.float32, at), emit

    return intrinsic(typed)


_tile_8, _tile_16, _tile_24 = _tile(8), _tile(8, 8), _tile(8, 8, 8)
_tile_56, _tile_64 = _tile(16, 16, 16, 8), _tile(16, 16, 16, 16)
_row_8, _row_24, _row_32, _row_64 = (_tile(*[8] * vectors, height=1) for vectors in (1, 3, 4, 8))


@inner_kernel
def affine(
    left: Floats, right: Floats, out: Floats, depth: int, biases: Floats, floor: np.float32
) -> None:
    """out = maximum(left[:, :depth] @ right[:depth] + biases, floor): a layer, with its ReLU.

    `out` has a multiple of LANES columns. All but `left`, which may be a transposed view, are
    C-contiguous.
    """
    rows, columns = out.shape
    # Two or three rows that are left over are quicker as a tile that overlaps the one before.
    tiled = rows if rows > TILE_ROWS and rows % TILE_ROWS > 1 else rows - rows % TILE_ROWS
    column = 0
    while column < columns:
        remaining = columns - column
        if _HAS_AVX_512 and remaining >= 64:
            width = 64
        elif _HAS_AVX_512 and remaining == 56:
            width = 56
        else:  # A tile of 8 runs at half speed, so 32 columns are better done as twice 16.
            width = 16 if remaining == 32 else min(remaining, 24)
        for row in range(0, tiled, TILE_ROWS):
            at = (min(row, tiled - TILE_ROWS), column, depth)
            if _HAS_AVX_512 and width == 64:
                _tile_64(left, right, out, biases, floor, at)
            elif _HAS_AVX_512 and width == 56:
                _tile_56(left, right, out, biases, floor, at)
            elif width == 24:
                _tile_24(left, right, out, biases, floor, at)
            elif width == 16:
                _tile_16(left, right, out, biases, floor, at)
            else:
                _tile_8(left, right, out, biases, floor, at)
        column += width
    for row in range(tiled, rows):
        for column in range(0, columns - columns % 32, 32):
            _row_32(left, right, out, biases, floor, (row, column, depth))
        if columns % 32 == 24:
            _row_24(left, right, out, biases, floor, (row, columns - 24, depth))
        else:
            for column in range(columns - columns % 32, columns, LANES):
                _row_8(left, right, out, biases, floor, (row, column, depth))


@inner_kernel
def affine_of_ones(
    ones: Indices, right: Floats, out: Floats, biases: Floats, floor: np.float32
) -> None:
    """`affine`, for binary rows that are listed by where they are 1, and end at any −1."""
    rows, columns = out.shape
    for row in range(rows):
        count = 0
        while count < ones.shape[1] and ones[row, count] >= 0:
            count += 1
        for column in range(0, columns - columns % 64, 64):
            _row_64(ones, right, out, biases, floor, (row, column, count))
        for column in range(columns - columns % 64, columns, LANES):
            _row_8(ones, right, out, biases, floor, (row, column, count))


@intrinsic  # type: ignore[untyped-decorator]
def transpose_tile(_: Any, source: Any, row: Any, column: Any, target: Any) -> Any:
    """For kernels: the LANES × LANES block at source[row, column], to target[column, row]."""
    vector = ir.VectorType(ir.FloatType(), LANES)
    # Interleaving each row with the one half a block on, three times over, transposes it.
    halves = [[n // 2 + start + LANES * (n % 2) for n in range(LANES)] for start in (0, LANES // 2)]
    orders = [ir.VectorType(ir.IntType(32), LANES)(half) for half in halves]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def pointers(kind: Any, array: Any, top: Any, left: Any) -> Iterator[Any]:
            for offset in range(LANES):
                at = item_pointer(
                    context, builder, kind, array, builder.add(top, top.type(offset)), left
                )
                yield builder.bitcast(at, vector.as_pointer())

        rows = [builder.load(pointer, align=4) for pointer in pointers(source, *arguments[:3])]
        for _ in range(3):
            pairs = zip(rows[: LANES // 2], rows[LANES // 2 :], strict=True)
            rows = [builder.shuffle_vector(*pair, order) for pair in pairs for order in orders]
        places = pointers(target, arguments[3], arguments[2], arguments[1])
        for values, pointer in zip(rows, places, strict=True):
            builder.store(values, pointer, align=4)

    return types.void(source, types.intp, types.intp, target), emit


@intrinsic  # type: ignore[untyped-decorator]
def add_row(_: Any, target: Any, target_row: Any, source: Any, source_row: Any) -> Any:
    """For kernels: target[target_row] += source[source_row], on padded rows.

    A plain loop would do much of so short a row one number at a time.
    """
    vector = ir.VectorType(ir.FloatType(), LANES)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        shape = context.make_array(target)(context, builder, arguments[0]).shape
        width = builder.extract_value(shape, 1)
        with cgutils.for_range_slice(builder, width.type(0), width, width.type(LANES)) as (at, _):
            into, added = (
                builder.bitcast(item_pointer(context, builder, *row, at), vector.as_pointer())
                for row in ((target, *arguments[:2]), (source, *arguments[2:]))
            )
            total = builder.fadd(builder.load(into, align=4), builder.load(added, align=4))
            builder.store(total, into, align=4)

    return types.void(target, types.intp, source, types.intp), emit


@inlined_kernel
def matmul(left: Floats, right: Floats, out: Floats, depth: int) -> None:
    """out = left[:, :depth] @ right[:depth], with the shapes of `affine`."""
    # A strided view has one type, so `affine` is compiled once.
    affine(left[::1], right, out, depth, np.zeros(out.shape[1], np.float32), np.float32(-np.inf))
