"""Round values to label an axis with."""

import math

import numpy as np

from shrinkage.plot.chart import Axis
from shrinkage.text import number

_MOST = 6  # More labels than this collide on a phone.
_SECONDS_A_DAY, _LAST_DAY = 86_400, 3e6


def ticks(axis: Axis) -> dict[float, str]:
    if axis.labels is not None:
        return dict(axis.labels)
    low, high = sorted(axis.limits)
    values = _logarithmic(low, high) if axis.log else _linear(low, high)
    # The fewest digits that write every value exactly.
    least = min(abs(b - a) for a, b in zip(values, [*values[1:], math.inf], strict=True))
    digits = next(
        (d for d in range(4, 17) if all(abs(float(f"{v:.{d}g}") - v) <= 1e-3 * least for v in values)), 17
    )
    return {value: number(value, digits) for value in values}


def date_ticks(low: float, high: float) -> dict[float, str] | None:
    """The starts of years, months, days or hours, between two counts of days since 1970."""
    if max(abs(low), abs(high)) > _LAST_DAY:
        return None
    ends = np.array([low * _SECONDS_A_DAY, high * _SECONDS_A_DAY]).astype("datetime64[s]")
    for unit in "YMDh":
        first, last = ends.astype(f"datetime64[{unit}]")
        if len(moments := np.arange(first + 1, last + 1)) >= 2:
            moments = moments[:: math.ceil(len(moments) / (_MOST if unit == "Y" else _MOST - 2))]
            days = moments.astype("datetime64[s]").astype(float) / _SECONDS_A_DAY
            names = (f"{own}:00"[-5:] if unit == "h" else str(own) for own in moments)
            return dict(zip(days.tolist(), names, strict=True))
    return None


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
