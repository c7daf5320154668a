"""exp, log and sqrt on vector lanes, to the last digit or two. Numba has them only for single numbers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, type_callable

from shrinkage import elementwise
from shrinkage.kernels.lanes import WIDTH, Lanes

# log 2 in two parts, the first so short that its product with an exponent is exact.
_LOG2_HEAD = 0.693359375
_LOG2_TAIL = -2.1219444005469058e-4


class _Writer:
    """Writes instructions on one vector type, and knows that type's layout."""

    def __init__(self, builder: Any, kind: Any) -> None:
        self.builder, self.kind, self.double = builder, kind, kind.element == ir.DoubleType()
        self.bits = ir.VectorType(ir.IntType(64 if self.double else 32), WIDTH)
        self.mantissa, self.bias = (52, 1023) if self.double else (23, 127)

    def number(self, value: float) -> Any:
        return self.kind([value] * WIDTH)

    def whole(self, value: int) -> Any:
        return self.bits([value] * WIDTH)

    def times_plus(self, a: Any, b: Any, c: Any) -> Any:
        return self.builder.fadd(self.builder.fmul(a, b, flags=["contract"]), c, flags=["contract"])

    def minus(self, a: Any, b: Any) -> Any:
        """a − b, with a flag of its own, so that Numba does not let it be reordered."""
        return self.builder.fsub(a, b, flags=["contract"])

    def polynomial(self, x: Any, coefficients: Sequence[float]) -> Any:
        value = self.number(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            value = self.times_plus(value, x, self.number(coefficient))
        return value


def _exp(w: _Writer, x: Any) -> Any:
    """2^k · e^r, with k the nearest whole number to x/log 2. It saturates, and never overflows."""
    b, limit = w.builder, (w.bias - 3) * math.log(2)
    x = b.select(b.fcmp_ordered(">", x, w.number(limit)), w.number(limit), x)
    x = b.select(b.fcmp_ordered("<", x, w.number(-limit)), w.number(-limit), x)
    # Adding 2^mantissa rounds a number and leaves it in the lowest bits. AVX2 cannot convert 64-bit integers.
    shift = w.number(2.0**w.mantissa + w.bias)
    shifted = w.times_plus(x, w.number(1 / math.log(2)), shift)
    biased, k = b.bitcast(shifted, w.bits), w.minus(shifted, shift)
    r = w.times_plus(k, w.number(-_LOG2_TAIL), w.times_plus(k, w.number(-_LOG2_HEAD), x))
    series = w.polynomial(r, [1 / math.factorial(n) for n in range(14 if w.double else 8)])
    return b.fmul(series, b.bitcast(b.shl(biased, w.whole(w.mantissa)), w.kind))


def _log(w: _Writer, x: Any) -> Any:
    """k·log 2 + 2·atanh((m − 1)/(m + 1)), for x = 2^k·m > 0 with m between √½ and √2."""
    b, bits = w.builder, w.builder.bitcast(x, w.bits)
    one, root = (b.bitcast(w.number(value), w.bits) for value in (1.0, math.sqrt(0.5)))
    biased = b.lshr(b.add(bits, b.sub(one, root)), w.whole(w.mantissa))
    m = b.bitcast(b.add(b.sub(bits, b.shl(biased, w.whole(w.mantissa))), one), w.kind)
    shifted = b.bitcast(b.or_(biased, b.bitcast(w.number(2.0**w.mantissa), w.bits)), w.kind)
    k = w.minus(shifted, w.number(2.0**w.mantissa + w.bias))
    s = b.fdiv(b.fsub(m, w.number(1)), b.fadd(m, w.number(1)))
    series = w.polynomial(b.fmul(s, s), [2 / (2 * n + 1) for n in range(10 if w.double else 5)])
    return w.times_plus(k, w.number(math.log(2)), b.fmul(s, series))


def _sqrt(w: _Writer, x: Any) -> Any:
    name = f"llvm.sqrt.v{WIDTH}f{64 if w.double else 32}"
    return w.builder.call(
        cgutils.get_or_insert_function(w.builder.module, ir.FunctionType(w.kind, [w.kind]), name), [x]
    )


def _define(name: Any, write: Callable[[_Writer, Any], Any]) -> None:
    """Gives a function its meaning for lanes, and for a single number the one that `math` has."""
    for_numbers = getattr(math, name.__name__)
    lower_builtin(name, types.Float)(
        lambda context, builder, signature, values: context.get_function(for_numbers, signature)(
            builder, values
        )
    )
    type_callable(name)(lambda _: lambda x: x if isinstance(x, Lanes | types.Float) else None)
    lower_builtin(name, Lanes)(
        lambda _, builder, __, values: write(_Writer(builder, values[0].type), values[0])
    )


_define(elementwise.exp, _exp)
_define(elementwise.log, _log)
_define(elementwise.sqrt, _sqrt)
