"""Sixteen problems at once, as the lanes of one machine vector.

In a kernel, `load(a, i)` is row i of an (n, 16) array as one value that takes + − × and
`maximum`. For a 1-D array it is the number a[i], so the same source also serves one problem.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

from shrinkage.arrays import Array
from shrinkage.kernels.jit import index, kernel

WIDTH = 16
_CACHE_LINE = 64


def zeros(rows: int, count: int, dtype: Any) -> Array:
    """Storage for `count` problems, aligned so that no row straddles a cache line."""
    if count == 1:
        return np.zeros(rows, dtype)
    raw = np.zeros(rows * WIDTH + _CACHE_LINE, dtype)
    start = -raw.__array_interface__["data"][0] % _CACHE_LINE // raw.itemsize
    return raw[start : start + rows * WIDTH].reshape(rows, WIDTH)


def pack(values: Array, dtype: Any) -> Array:
    """Lane storage that holds a copy of (count, rows) values."""
    if len(values) == 1:
        return values[0].astype(dtype)
    packed = zeros(values.shape[1], len(values), dtype)
    _transpose(np.ascontiguousarray(values, dtype), packed, True)
    return packed


def unpack(packed: Array, count: int) -> Array:
    """The (count, rows) values in lane storage."""
    if packed.ndim == 1:
        return packed[None]
    values = np.empty((count, len(packed)), packed.dtype)
    _transpose(values, packed, False)
    return values


@kernel
def _transpose(values: Array, packed: Array, inward: bool) -> None:
    for start in range(0, len(packed), 128):  # 128 rows stay in the first cache.
        first, last = index(start), index(min(start + 128, len(packed)))
        for lane in range(index(len(values))):
            if inward:
                for i in range(first, last):
                    packed[i, lane] = values[lane, i]
            else:
                for i in range(first, last):
                    values[lane, i] = packed[i, lane]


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


def _address(context: Any, builder: Any, array: Any, value: Any, row: Any) -> Any:
    data = context.make_array(array)(context, builder, value).data
    return builder.gep(builder.bitcast(data, context.get_value_type(_row_type(array)).as_pointer()), [row])


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Casts a number, and repeats it in every lane where the target has lanes."""
    if source == target or not isinstance(target, Lanes):
        return context.cast(builder, value, source, target)
    empty = context.get_value_type(target)(None)
    number = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(empty, number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _row_type(array)(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        converted = _convert(context, builder, values[2], value, _row_type(array))
        builder.store(converted, _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.intp, value), emit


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


def _binary(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        result = right if isinstance(right, Lanes) else left

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            pairs = zip(values, (left, right), strict=True)
            return instruction(builder, *(_convert(context, builder, *pair, result) for pair in pairs))

        return result(left, right), emit

    return apply


def _define(instruction: str, *operators: Any) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))

    def choose(left, right):  # type: ignore[no-untyped-def]  # Numba wants the lambda's exact signature.
        if isinstance(left, Lanes) or isinstance(right, Lanes):
            return lambda left, right: apply(left, right)
        return None

    for symbol in operators:
        overload(symbol)(choose)


maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub, operator.isub)
_define("fmul", operator.mul)
_define("fdiv", operator.truediv)
