"""A family's terms on one problem's rows, called by address, so that a long loop is compiled once for all."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types

from shrinkage.arrays import Array
from shrinkage.kernels.jit import kernel
from shrinkage.kernels.lanes import intrinsic, load, store, zero
from shrinkage.kernels.rowwise import callable_in_kernels
from shrinkage.kernels.sparse_model import CURVATURE, ETA, LOSSES, RESIDUAL, ROWS, STEP, WEIGHT, Y

_SIGNATURE = types.void(types.float64[:, ::1], types.float64, types.float64)


@cache
def _compiled(terms: Callable[..., Any]) -> Any:
    callable_in_kernels(terms)

    def evaluate(lanes: Array, share: float, shape: float) -> None:
        length = len(lanes) // ROWS
        for t in range(length):
            eta = load(lanes, ETA * length + t, 0) + load(lanes, STEP * length + t, 0) * share
            weight = load(lanes, WEIGHT * length + t, 0)
            loss, residual, curvature = terms(load(lanes, Y * length + t, 0), eta, shape)
            store(lanes, LOSSES * length + t, 0, loss * weight)
            store(lanes, RESIDUAL * length + t, 0, residual * weight)
            store(lanes, CURVATURE * length + t, 0, (zero(lanes) + curvature) * weight)

    return kernel(evaluate, _SIGNATURE)


def address_of(terms: Callable[..., Any]) -> int:
    """The address that `evaluate` takes for this family. It lasts as long as the process."""
    compiled = _compiled(terms).overloads[_SIGNATURE.args]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def evaluate(_: Any, address: Any, lanes: Any, share: Any, shape: Any) -> Any:
    """Sets LOSSES, RESIDUAL and CURVATURE after a `share` of STEP. `lanes` is the model's rows, 16 wide."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        convention, result, arguments = context.call_conv, _SIGNATURE.return_type, _SIGNATURE.args
        function = builder.inttoptr(values[0], convention.get_function_type(result, arguments).as_pointer())
        convention.call_function(builder, function, result, arguments, values[1:])

    return types.void(types.intp, *_SIGNATURE.args), emit
