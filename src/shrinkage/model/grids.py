"""The points at which a variable's effect is listed and its rows are counted."""

import math

import numpy as np

from shrinkage.arrays import Array
from shrinkage.model.parts import Curve, Part
from shrinkage.model.variables import Variable
from shrinkage.terms.lookup import Axis

# No grid has more points than this.
MOST_POINTS = 100_000
# The most steps along a number, for a part of one, two, and more variables.
_STEPS = (40, 10, 3)
# A number with this few values has a point for each.
_FEW_VALUES = 25
# The even steps leave out this share of the rows at each end, where one outlier would stretch them.
_TAIL = 0.005
# Enough rows to place those ends.
_SAMPLED = 20_000
# With no rows to go by, the points run this many sds either side of the base.
_SDS = 2


def most_steps(part: Part) -> int:
    return _STEPS[min(len(part.variables), len(_STEPS)) - 1]


def grid_of_rows(part: Part, variable: Variable, values: Array) -> Axis:
    """Every level; or round numbers over the bulk of the values, with both ends."""
    if variable.levels:
        return _every_level(variable)
    present, steps = values[~np.isnan(values)], most_steps(part)
    if not len(present):
        return _through(variable, [variable.base])
    ends, some = [present.min(), present.max()], present[:: -(-len(present) // _SAMPLED)]
    if len(points := np.unique(some)) > min(_FEW_VALUES, steps + 1):
        low, high = np.quantile(some, [_TAIL, 1 - _TAIL])
        low, high = (low, high) if high > low else ends
        points = _round_steps(low, high, steps, whole=not (points % 1).any())
    # An additive model's effects are listed at its own knots, which have the base among them.
    base = [] if part.table else [variable.base]
    return _through(variable, [*points[(points > ends[0]) & (points < ends[1])], *ends, *base])


def grid_without_rows(part: Part, variable: Variable) -> Axis:
    """The same from the model alone: over a spline's knots, or about the base."""
    if variable.levels:
        return _every_level(variable)
    low, high = variable.base - _SDS * variable.sd, variable.base + _SDS * variable.sd
    steps = most_steps(part)
    if variable.is_binary:
        return _through(variable, [0.0, 1.0])
    if isinstance(part, Curve) and len(part.breaks):
        low, high = part.breaks[[0, -1]]
    elif isinstance(part, Curve) and part.is_line:
        steps = 2 * _SDS
    return _through(variable, [*(_round_steps(low, high, steps) if high > low else ()), variable.base])


def _every_level(variable: Variable) -> Axis:
    return Axis(variable.position, "levels", levels=tuple(range(len(variable.levels))))


def _through(variable: Variable, points: list[float]) -> Axis:
    return Axis(variable.position, "curve", tuple(np.unique(points).tolist()))


def _round_steps(low: float, high: float, steps: int, whole: bool = False) -> Array:
    """Multiples of 1, 2 or 5 times a power of ten, from about `low` to about `high`."""
    rough = max((high - low) / steps, float(whole))
    digits = math.floor(math.log10(rough))
    step = next(factor * 10.0**digits for factor in (1, 2, 5, 10) if factor * 10.0**digits >= rough)
    first = float(round(low / step))
    return np.array([round((first + k) * step, -digits) for k in range(round((high - low) / step) + 1)])
