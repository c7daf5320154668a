"""Round values to label an axis with."""

import math

from shrinkage.plot.chart import Axis
from shrinkage.text import number

_MOST = 6  # More labels than this collide on a phone.


def ticks(axis: Axis) -> dict[float, str]:
    low, high = sorted(axis.limits)
    values = _logarithmic(low, high) if axis.log else _linear(low, high)
    # The fewest digits that write every value exactly.
    least = min(abs(b - a) for a, b in zip(values, [*values[1:], math.inf], strict=True))
    digits = next(
        (d for d in range(4, 17) if all(abs(float(f"{v:.{d}g}") - v) <= 1e-3 * least for v in values)), 17
    )
    return {value: number(value, digits) for value in values}


def _linear(low: float, high: float) -> list[float]:
    rough = (high - low) / _MOST
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 2.5, 5, 10, 20) if power * factor >= rough)
    return [step * count for count in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def _logarithmic(low: float, high: float) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for factors in ((1,), (1, 3), (1, 2, 5)):
        values = [value for p in powers for f in factors if low <= (value := f * 10.0**p) <= high]
        if len(values) >= 3:
            return values[:: math.ceil(len(values) / _MOST)]
    return _linear(low, high)
