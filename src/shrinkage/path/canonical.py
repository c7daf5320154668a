"""Picks one answer where the optimum is not unique, so that a path is repeatable and continuous in `lam`.

The loss cannot see one number c added to every level of a category, or to a feature's coefficient in
every class. The L1 term Σ a_j·|β_j − c| is least for any weighted median c, and those may fill an
interval. Within it, a category's commonest level goes as near to zero as it can, and so does the mean
over classes. No such shift raises the objective, so every gap stays valid.

A category under several classes has both shifts at once, and a small linear programme finds their range.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Array
from shrinkage.path.segment import Segment
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.scaling import Scaling

# Sums of weights, and levels' shares of the rows, that agree to this many digits are equal.
_DIGITS = 9
_TIE = 10.0**-_DIGITS
# Past this many coefficients (classes times levels) the programme would take longer than the fit.
_MOST_JOINT = 1000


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
                segment = _shift_levels(scaling, segment, levels, data.family.coupled and data.bounds is None)
    if data.family.coupled:
        # Under a pure L2 penalty the mean over classes is the one best shift.
        segment = _shift_classes(scaling, segment, shiftable | (penalty.l1 == 0))
    return segment


def _best_shift(
    values: Array, weights: Array, wanted: Array, lower: Array | float, upper: Array | float
) -> Array:
    """The c nearest to `wanted` that minimises Σ weights·|values − c| on the last axis, within bounds."""
    order = np.argsort(values, -1)
    ordered = np.take_along_axis(values, order, -1)
    below = np.take_along_axis(np.broadcast_to(weights, values.shape), order, -1).cumsum(-1)
    total = below[..., -1:]
    low = np.take_along_axis(ordered, np.argmax(below >= total * (0.5 - _TIE), -1, keepdims=True), -1)
    high = np.take_along_axis(ordered, np.argmax(below >= total * (0.5 + _TIE), -1, keepdims=True), -1)
    shift = np.where(total > 0, np.clip(wanted, low, high), wanted)
    return np.clip(shift, (values - upper).max(-1, keepdims=True), (values - lower).min(-1, keepdims=True))


def _shift_levels(scaling: Scaling, segment: Segment, levels: Array, classes_shift: bool) -> Segment:
    """Shifts one category. Centred indicators sum to zero, so the solvers' intercept stays as it is."""
    scale, effects = scaling.scale[levels], segment.on(levels) * scaling.scale[levels]
    weights = scaling.penalty.l1[levels] / scale
    if not effects.any():
        return segment
    if classes_shift and weights.all() and effects[0].size <= _MOST_JOINT:
        effects = _shift_both_ways(effects, weights / weights.max())
    elif max(((effects > 0) @ weights).max(), ((effects < 0) @ weights).max()) < (0.5 - _TIE) * weights.sum():
        return segment
    else:
        commonest = int(scaling.centre[levels].round(_DIGITS).argmax())
        lower, upper = (bound[levels] * scale for bound in scaling.penalty.box)
        effects -= _best_shift(effects, weights, effects[..., commonest, None], lower, upper)
    columns = np.union1d(segment.columns, levels)
    theta = segment.on(columns).copy()
    theta[..., np.searchsorted(columns, levels)] = effects / scale
    return replace(segment, columns=columns, theta=theta)


def _shift_both_ways(effects: Array, weights: Array) -> Array:
    """x = β − r_k − c_l with the least Σ a_l·|x_kl|, for β of shape (lams, classes k, levels l).

    The dual is the largest Σ s·β with |s_kl| ≤ a_l and every row and column of s summing to zero. It fixes
    the signs that x may have, which bound the differences r_k − r_j. Each r_k − r_0 is made greatest.
    """
    from scipy.optimize import linprog

    count, classes, levels = effects.shape
    size = np.abs(effects).max((1, 2), keepdims=True) + 1e-300
    sums = sp.vstack([sp.kron(sp.eye(classes), np.ones(levels)), sp.kron(np.ones(classes), sp.eye(levels))])
    limits = np.tile(weights, count * classes)
    s = linprog(
        -(effects / size).ravel(),
        A_eq=sp.kron(sp.eye(count), sums, format="csc"),
        b_eq=np.zeros(count * (classes + levels)),
        bounds=np.column_stack([-limits, limits]),
        options={"dual_feasibility_tolerance": 1e-10, "primal_feasibility_tolerance": 1e-10},
    ).x.reshape(effects.shape)
    not_negative = np.where(s > _TIE - weights, effects, np.inf)
    not_positive = np.where(s < weights - _TIE, effects, -np.inf)
    # room[:, j, k] bounds r_k − r_j, and the Floyd-Warshall loop makes each bound tight.
    room = (not_negative[:, None] - not_positive[:, :, None]).min(3)
    room[:, np.arange(classes), np.arange(classes)] = 0
    for via in range(classes):
        room = np.minimum(room, room[:, :, via, None] + room[:, None, via])
    by_level = (effects - room[:, 0, :, None]).swapaxes(1, 2)
    by_level = by_level - _best_shift(
        by_level, np.ones(classes), by_level.mean(2, keepdims=True), -np.inf, np.inf
    )
    return (by_level * (np.abs(by_level) > _TIE * size)).swapaxes(1, 2)


def _shift_classes(scaling: Scaling, segment: Segment, shiftable: Array) -> Segment:
    """Shifts each `shiftable` feature's coefficients in all classes together."""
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
        weights, least, most = (each[columns, None] for each in (l1, lower, upper))
        shift = _best_shift(values.swapaxes(1, 2), weights, shift.swapaxes(1, 2), least, most).swapaxes(1, 2)
    theta[..., at] = values - shift
    return replace(segment, theta=theta)
