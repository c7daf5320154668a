"""Moving a band's edge to a round number or date, as a tariff would have it."""

import math

import numpy as np

from shrinkage.additive.sides import Side

# Float64 has no more decimal digits.
_DIGITS = 15


def round_cut(side: Side, at: int) -> float:
    """The roundest value near this knot. It passes at most half the values on the way to another knot."""
    values, knots = side.variable.distribution[0], side.axis.knots
    around = [knots[at - 1] if at else values[0], knots[at], knots[min(at + 1, len(knots) - 1)]]
    before, own, after = np.searchsorted(values, around)
    low, high = float(values[(before + own) // 2]), float(values[(own + after) // 2])
    return (_roundest_day if side.variable.source.kind == "date" else _roundest_number)(low, high)


def _roundest_number(low: float, high: float) -> float:
    """Above `low` and up to `high`, a multiple of the largest power of ten, or of half of one."""
    first = math.floor(math.log10(max(abs(low), abs(high)))) + 1
    for power in range(first, first - _DIGITS, -1):
        for step, exponent in ((1, power), (5, power - 1)):
            # Through text, so that 3 tenths is the float that prints as 0.3.
            nearest = round((low / 2 + high / 2) / (float(f"{step}e{exponent}") or math.inf))
            for count in (nearest, nearest + 1):
                if low < (cut := float(f"{count * step}e{exponent}")) <= high:
                    return cut
    return high


def _roundest_day(low: float, high: float) -> float:
    """Likewise the start of a year, a month or a day, in days since 1970."""
    day = np.datetime64(math.floor(high), "D")
    starts = [day.astype(f"datetime64[{unit}]").astype("datetime64[D]").astype(int) for unit in "YMD"]
    return next((float(start) for start in starts if start > low), high)
