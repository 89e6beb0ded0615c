"""Fixed-width vectors of floats for Numba kernels.

LLVM keeps such a vector in registers across a loop, which it does not do for a small array.
A width is passed as `lanes(width)`, a tuple whose length Numba sees at compile time.
Offsets count elements from the start of a contiguous array and are not bounds-checked.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

CACHE_LINE_BYTES = 64
LINE_FLOATS = CACHE_LINE_BYTES // 4
_INT32 = ir.IntType(32)
# Callers leave out an intrinsic's first parameter, which no type can express.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic


def make_lanes(width: int) -> tuple[bool, ...]:
    """Return a tuple whose length passes the vector `width` to a kernel at compile time."""
    return (False,) * width


def aligned_zeros(*shape: int, dtype: type = np.float32) -> np.ndarray:
    """Return zeros of `shape` and `dtype`, aligned so that no vector straddles two cache lines."""
    size = math.prod(shape)
    buffer: np.ndarray = np.zeros(size + LINE_FLOATS, dtype)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES // buffer.itemsize
    return buffer[offset : offset + size].reshape(shape)


class Vector(types.Type):
    """The Numba type of a SIMD vector of `width` lanes of type `scalar`."""

    def __init__(self, width: int, scalar: types.Float = types.float32) -> None:
        self.width, self.scalar = width, scalar
        super().__init__(f"{scalar}x{width}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        scalar = manager.lookup(vector.scalar).get_value_type()
        super().__init__(manager, vector, ir.VectorType(scalar, vector.width))


def _emit_address(context: Any, builder: Any, signature: Any, args: Any, pointee: ir.Type) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), pointee.as_pointer())


def _emit_broadcast(builder: Any, scalar: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, width), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT32, width), None))


def _make_elementwise(instruction: Callable[..., Any]) -> Any:
    def resolve_signature(_: Any, left: Any, right: Any) -> Any:
        return left(left, right), lambda _c, builder, _s, args: instruction(builder, *args)

    return intrinsic(resolve_signature)


def _emit_llvm_call(builder: Any, name: str, vector: Vector, args: list[Any]) -> Any:
    function_type = ir.FunctionType(args[0].type, [arg.type for arg in args])
    full_name = f"llvm.{name}.v{vector.width}f{vector.scalar.bitwidth}"
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, full_name), args
    )


add = _make_elementwise(ir.IRBuilder.fadd)
subtract = _make_elementwise(ir.IRBuilder.fsub)
multiply = _make_elementwise(ir.IRBuilder.fmul)
divide = _make_elementwise(ir.IRBuilder.fdiv)


def _emit_comparison(builder: Any, relation: str, left: Any, right: Any) -> Any:
    lane_mask = builder.fcmp_ordered(relation, left, right)
    return builder.zext(builder.bitcast(lane_mask, ir.IntType(left.type.count)), ir.IntType(64))


@intrinsic
def less(_: Any, left: Any, right: Any) -> Any:
    """Return a bitmask of the lanes in which `left` < `right`. A NaN compares false."""
    return types.int64(left, right), lambda _c, builder, _s, args: _emit_comparison(
        builder, "<", *args
    )


@intrinsic
def is_not_nan(_: Any, vector: Any) -> Any:
    """Return a bitmask of the lanes of `vector` that are not NaN."""
    return types.int64(vector), lambda _c, builder, _s, args: _emit_comparison(
        builder, "==", *args * 2
    )


@intrinsic
def count_trailing_zeros(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit of `bits`, which must not be 0."""
    return bits(bits), lambda _c, builder, _s, args: builder.cttz(args[0], cgutils.true_bit)


@intrinsic
def astype(_: Any, vector: Any, dtype: Any) -> Any:
    """Convert `vector` to `dtype`, from float32 to float64 or the reverse."""
    result = Vector(vector.width, dtype.instance_type)

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        cast = builder.fpext if result.scalar == types.float64 else builder.fptrunc
        return cast(args[0], context.get_value_type(result))

    return result(vector, dtype), emit


@intrinsic
def absolute(_: Any, vector: Any) -> Any:
    """Return the absolute value of each lane of `vector`."""
    return vector(vector), lambda _c, builder, _s, args: _emit_llvm_call(
        builder, "fabs", vector, list(args)
    )


@intrinsic
def full_like(_: Any, vector: Any, scalar: Any) -> Any:
    """Return a vector of the type of `vector` with `scalar` in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _emit_broadcast(builder, args[1], vector.width)

    return vector(vector, vector.scalar), emit


@intrinsic
def splat(_: Any, scalar: Any, width: Any) -> Any:
    """Return a float32 vector of `len(width)` lanes with `scalar` in every lane."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return _emit_broadcast(builder, args[0], width.count)

    return Vector(width.count)(types.float32, width), emit


@intrinsic
def load(_: Any, array: Any, offset: Any, width: Any) -> Any:
    """Return `len(width)` consecutive elements of `array` from flat index `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_emit_address(context, builder, signature, args, vector), align=4)

    return Vector(width.count, array.dtype)(array, types.intp, width), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write `vector` to `array` at flat index `offset`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        builder.store(
            args[2], _emit_address(context, builder, signature, args, args[2].type), align=4
        )
        return context.get_dummy_value()

    return types.none(array, types.intp, vector), emit


@intrinsic
def load_element(_: Any, array: Any, offset: Any) -> Any:
    """Return `array.flat[offset]`, without the check for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.get_value_type(array.dtype)
        return builder.load(_emit_address(context, builder, signature, args, scalar))

    return array.dtype(array, types.intp), emit


@intrinsic
def add_scaled(_: Any, total: Any, scalar: Any, vector: Any) -> Any:
    """Return `total + scalar * vector`, as a fused multiply-add where the CPU has one."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        factor = _emit_broadcast(builder, args[1], total.width)
        return _emit_llvm_call(builder, "fmuladd", total, [factor, args[2], args[0]])

    return total(total, total.scalar, vector), emit


@intrinsic
def select(_: Any, bits: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes whose bit is set in `bits`, and `if_false` in the others."""

    def emit(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        packed = builder.trunc(args[0], ir.IntType(if_true.width))
        mask = builder.bitcast(packed, ir.VectorType(ir.IntType(1), if_true.width))
        return builder.select(mask, args[1], args[2])

    return if_true(types.uint64, if_true, if_false), emit


def _make_prefetch(locality: int) -> Any:
    def resolve_signature(_: Any, array: Any, offset: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            address = _emit_address(context, builder, signature, args, ir.IntType(8))
            function_type = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
            hint = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
            read, data = _INT32(0), _INT32(1)
            builder.call(hint, [address, read, _INT32(locality), data])
            return context.get_dummy_value()

        return types.none(array, types.intp), emit

    return intrinsic(resolve_signature)


# Prefetch the cache line at (array, offset). An offset out of bounds is harmless.
prefetch = _make_prefetch(2)
# Non-temporal prefetch, for a line that is read once and should not evict others.
prefetch_once = _make_prefetch(0)
