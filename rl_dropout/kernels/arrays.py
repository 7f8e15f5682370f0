"""Ways to place and reach arrays in memory that numba does not offer."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from rl_dropout.kernels.jit import kernel

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]

CACHE_LINE = 64  # Bytes.


def aligned_zeros(*shape: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    spare = np.zeros(size + 16, np.float32)
    start = -spare.ctypes.data % CACHE_LINE // 4
    return spare[start : start + size].reshape(shape)


@kernel
def list_ones(values: NDArray[Any], ones: Indices) -> bool:
    """Write where `values` is 1, and fill up with −1. False if not binary, or too many."""
    count = 0
    for start in range(0, len(values), 32):
        block, nonzeros = values[start : start + 32], 0
        for offset in range(len(block)):  # This vectorises, and most blocks are empty.
            nonzeros += block[offset] != 0
        if count + nonzeros > len(ones):
            return False
        for offset in range(len(block) if nonzeros else 0):
            if block[offset] == 1:
                ones[count] = start + offset
                count += 1
            elif block[offset] != 0:
                return False
    ones[count:] = -1
    return True


def item_pointer(context: Any, builder: Any, kind: Any, array: Any, *index: Any) -> Any:
    """For intrinsics: emit the address of array[index]."""
    view = context.make_array(kind)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, kind, view, index)


@intrinsic  # type: ignore[untyped-decorator]
def address(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """For kernels: a pointer to matrix[row, column]. It does not keep the matrix alive."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return item_pointer(context, builder, matrix, *arguments)

    return types.CPointer(matrix.dtype)(matrix, types.intp, types.intp), emit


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


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, row: Any, offset: Any) -> Any:
    """For kernels: start to fetch what lies `offset` bytes into array[row]. It cannot fault."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(array)(context, builder, arguments[0])
        start = builder.mul(arguments[1], builder.extract_value(view.strides, 0))
        byte = cgutils.pointer_add(
            builder, view.data, builder.add(start, arguments[2]), cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        to_read, into_level_two, as_data = map(cgutils.int32_t, (0, 2, 1))
        builder.call(function, [byte, to_read, into_level_two, as_data])

    return types.void(array, types.intp, types.intp), emit
