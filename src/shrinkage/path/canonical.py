"""Picks one answer where the optimum is not unique, so that a path is repeatable and continuous in `lam`.

The loss cannot see one number c added to every level of a category, or to a feature's coefficient in
every class. The L1 term Σ a_j·|β_j − c| is least for any weighted median c, and those may fill an
interval. Within it, a category's commonest level goes as near to zero as it can, and so does the mean
over classes. No such shift raises the objective, so every gap stays valid.
"""

from dataclasses import replace

import numpy as np

from shrinkage.arrays import Array
from shrinkage.path.segment import Segment
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.scaling import Scaling

# Sums of weights, and levels' shares of the rows, that agree to this many digits are equal.
_DIGITS = 9
_TIE = 10.0**-_DIGITS


def canonical(data: Formulation, scaling: Scaling, segment: Segment, relaxed: bool = False) -> Segment:
    """The same models, in their canonical coefficients. A `relaxed` one keeps its penalised features."""
    penalty = scaling.penalty
    shiftable = penalty.free
    if penalty.separable and penalty.l1_ratio == 1 and not relaxed:
        shiftable = np.ones(len(shiftable), bool)
    if data.fit_intercept and shiftable[:-1].any():
        for first, stop in data.rules.categories:
            levels = first + np.flatnonzero(scaling.scale[first:stop] > 0)
            complete = abs(scaling.centre[levels].sum() - 1) < _TIE
            if complete and shiftable[levels].all():
                segment = _shift_levels(scaling, segment, levels)
    if data.family.coupled:
        # Under a pure L2 penalty the mean over classes is the one best shift.
        segment = _shift_classes(scaling, segment, shiftable | (penalty.l1 == 0))
    return segment


def _best_shift(values: Array, weights: Array, wanted: Array, lower: Array, upper: Array) -> Array:
    """The c nearest to `wanted` that minimises Σ weights·|values − c| on the last axis, within bounds."""
    order = np.argsort(values, -1)
    ordered = np.take_along_axis(values, order, -1)
    below = np.take_along_axis(np.broadcast_to(weights, values.shape), order, -1).cumsum(-1)
    total = below[..., -1:]
    low = np.take_along_axis(ordered, np.argmax(below >= total * (0.5 - _TIE), -1, keepdims=True), -1)
    high = np.take_along_axis(ordered, np.argmax(below >= total * (0.5 + _TIE), -1, keepdims=True), -1)
    shift = np.where(total > 0, np.clip(wanted, low, high), wanted)
    return np.clip(shift, (values - upper).max(-1, keepdims=True), (values - lower).min(-1, keepdims=True))


def _shift_levels(scaling: Scaling, segment: Segment, levels: Array) -> Segment:
    """Centred indicators sum to zero, so the intercept stays as it is in the solvers' units."""
    scale, effects = scaling.scale[levels], segment.on(levels) * scaling.scale[levels]
    weights = scaling.penalty.l1[levels] / scale
    if max(((effects > 0) @ weights).max(), ((effects < 0) @ weights).max()) < (0.5 - _TIE) * weights.sum():
        return segment
    commonest = int(scaling.centre[levels].round(_DIGITS).argmax())
    lower, upper = (bound[levels] * scale for bound in scaling.penalty.box)
    shift = _best_shift(effects, weights, effects[..., commonest, None], lower, upper)
    columns = np.union1d(segment.columns, levels)
    theta = segment.on(columns).copy()
    theta[..., np.searchsorted(columns, levels)] = (effects - shift) / scale
    return replace(segment, columns=columns, theta=theta)


def _shift_classes(scaling: Scaling, segment: Segment, shiftable: Array) -> Segment:
    lower, upper = scaling.penalty.box
    classes, l1 = segment.theta.shape[1], scaling.penalty.l1
    if classes % 2:  # The median of an odd number of classes is unique.
        shiftable = shiftable & (l1 == 0)
    at = np.flatnonzero(shiftable[segment.columns[:-1]] & segment.theta[..., :-1].any((0, 1)))
    if not len(at):
        return segment
    columns, theta = segment.columns[at], segment.theta.copy()
    values = theta[..., at]
    shift = values.mean(1, keepdims=True)
    if l1[columns].any() or np.isfinite(lower).any() or np.isfinite(upper).any():
        by_column = (each[columns, None] for each in (l1, lower, upper))
        weights, least, most = by_column
        shift = _best_shift(values.swapaxes(1, 2), weights, shift.swapaxes(1, 2), least, most).swapaxes(1, 2)
    theta[..., at] = values - shift
    return replace(segment, theta=theta)
