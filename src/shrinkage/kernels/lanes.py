"""Sixteen problems at once, as the lanes of one machine vector.

In a kernel, `load(a, i, lane)` is a[lane:lane + 16, i] of a packed array as one value that takes
+ − × ÷ and the functions of `elementwise`. For an (n, 16) array in C order it is row i, and for
a 1-D array the number a[i], so that the same source serves sixteen problems or one.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as typed_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

from shrinkage import elementwise

WIDTH = 16
# Terms summed before their total joins the rest, which keeps a long float32 sum accurate.
RUN = 256
_INT32 = ir.IntType(32)
intrinsic: Any = typed_intrinsic


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


def _row_type(array: Any) -> Any:
    return array.dtype if array.ndim == 1 else Lanes(array.dtype)


def _address(context: Any, builder: Any, array: Any, value: Any, row: Any, lane: Any) -> Any:
    fields = context.make_array(array)(context, builder, value)
    vector = context.get_value_type(_row_type(array))
    if array.layout == "C":
        return builder.gep(builder.bitcast(fields.data, vector.as_pointer()), [row])
    offset = builder.mul(row, cgutils.unpack_tuple(builder, fields.strides)[-1])
    start = builder.bitcast(builder.gep(fields.data, [lane]), cgutils.voidptr_t)
    return builder.bitcast(builder.gep(start, [offset]), vector.as_pointer())


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Casts a number, and repeats it in every lane where the target has lanes."""
    if source == target or not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    empty = context.get_value_type(target)(None)
    first = builder.insert_element(empty, context.cast(builder, value, source, target.dtype), _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, WIDTH)(None))


@intrinsic
def load(_: Any, array: Any, row: Any, lane: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _row_type(array)(array, types.intp, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, lane: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        converted = _convert(context, builder, values[3], value, _row_type(array))
        builder.store(converted, _address(context, builder, array, *values[:3]), align=4)

    return types.void(array, types.intp, types.intp, value), emit


@intrinsic
def zero(_: Any, array: Any) -> Any:
    """A row of zeros of the array's kind."""
    return _row_type(array)(array), lambda context, *_: context.get_value_type(_row_type(array))(None)


@intrinsic
def any_nonzero(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        flags = builder.fcmp_unordered("!=", values[0], values[0].type(None))
        if not isinstance(value, Lanes):
            return flags
        return builder.icmp_unsigned("!=", builder.bitcast(flags, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))

    return types.boolean(value), emit


@intrinsic
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Asks for the memory `offset` bytes into an array. Past its end this does nothing."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        start = builder.bitcast(
            context.make_array(array)(context, builder, values[0]).data, cgutils.voidptr_t
        )
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.gep(start, [values[1]]), _INT32(0), _INT32(3), _INT32(1)])

    return types.void(array, types.intp), emit


def _define(instruction: Callable[[Any, Any, Any], Any], *names: Any, numbers_too: bool = False) -> None:
    """Gives functions of two arguments a meaning for lanes, straight in LLVM, which compiles fastest."""

    def result(left: Any, right: Any) -> Any:
        if isinstance(right, Lanes):
            return right
        return left if numbers_too or isinstance(left, Lanes) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return instruction(
            builder, *(_convert(context, builder, *pair, signature.return_type) for pair in pairs)
        )

    for name in names:
        type_callable(name)(lambda _: result)
        for kinds in [(Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)]:
            lower_builtin(name, *kinds)(emit)
        if numbers_too:
            lower_builtin(name, types.Number, types.Number)(emit)


def _arithmetic(name: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"])


def _pick(comparison: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


_define(_arithmetic("fadd"), operator.add, operator.iadd)
_define(_arithmetic("fsub"), operator.sub, operator.isub)
_define(_arithmetic("fmul"), operator.mul)
_define(_arithmetic("fdiv"), operator.truediv)
_define(_pick(">"), elementwise.maximum, numbers_too=True)
_define(_pick("<"), elementwise.minimum, numbers_too=True)
