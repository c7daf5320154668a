"""From a fit's coefficients to the tables that the model keeps."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from shrinkage.additive.sides import Side
from shrinkage.additive.state import Part, State
from shrinkage.arrays import Array
from shrinkage.terms.lookup import Axis, Lookup


@dataclass(frozen=True)
class Table:
    """A lookup with its (outputs, points) values."""

    lookup: Lookup
    values: Array


def tables_of(state: State, shares: Array, counts: Array) -> tuple[list[Table], Array]:
    """Each term's table with a mean of 0, and the intercepts, given the weight and the rows at each point."""
    tables, intercepts, variances = [], state.theta[:, -1].copy(), state.variances
    for term, (part, span) in enumerate(zip(state.parts, state.spans, strict=True)):
        sides, values = part.block.sides, part.block.table(part.theta)
        mean, rows = values @ shares[state.design.span(term)], counts[state.design.span(term)]
        values, intercepts = values - mean[:, None], intercepts + mean
        if len(sides) == 2:
            tables.append(Table(Lookup((sides[0].axis, sides[1].axis), _rounded(rows)), values))
            continue
        points = np.array([rows, _standard_errors(state, part, span, variances), *values])
        axis, points = _finished(sides[0], points)
        rows, se, values = points[0], points[1], points[2:]
        tables.append(Table(Lookup((axis,), _rounded(rows), (_rounded(se),) * len(values)), values))
    return tables, intercepts


def _rounded(values: Array) -> tuple[float, ...]:
    """To as many digits as a file needs."""
    return tuple(float(f"{value:.8g}") for value in values.tolist())


def _standard_errors(state: State, part: Part, span: slice, variances: Array) -> Array:
    basis, core = part.block.basis, state.core
    if basis is None or core is None:
        return np.sqrt(state.noise * variances[span])
    covariance = np.diag(variances[span])
    inside = np.flatnonzero((core.members >= span.start) & (core.members < span.stop))
    own = core.members[inside] - span.start
    covariance[np.ix_(own, own)] = core.inverse[np.ix_(inside, inside)]
    return np.sqrt(state.noise * np.abs((basis @ covariance * basis).sum(1)))


def _finished(side: Side, points: Array) -> tuple[Axis, Array]:
    """The axis and its points' rows, standard errors and values, as predictions need them."""
    axis, source, values = side.axis, side.variable.source, points[2:]
    if side.variable.is_ordered and not side.shares[-1]:
        values[:, -1] = 0  # Where training had no missing value, one gets the average effect.
    if source.direction:  # Rounding must not break the order.
        values[:, :-1] = source.direction * np.maximum.accumulate(source.direction * values[:, :-1], 1)
    if axis.kind == "curve" and axis.part:
        values[:, -2] = values[:, 0]
    if side.variable.has_steps:
        return _merged(axis, points)
    if source.kind == "date" and not axis.part and len(axis.knots) > 1:
        return _continued(axis, points, side.shares[:-1])
    return axis, points


def _merged(axis: Axis, points: Array) -> tuple[Axis, Array]:
    """Neighbouring bands with one value become one band."""
    values = points[2:]
    jumps = np.flatnonzero((np.abs(np.diff(values[:, :-1])) > 1e-12 * np.abs(values).max()).any(0))
    starts = np.concatenate([[0], jumps + 1, [axis.size - 1]])
    merged = points[:, starts]
    merged[0] = np.add.reduceat(points[0], starts)
    return replace(axis, knots=tuple(axis.knots[at] for at in jumps.tolist())), merged


def _continued(axis: Axis, points: Array, shares: Array) -> tuple[Axis, Array]:
    """A trend goes on from its last value for as long as the training dates lasted, and then levels off.

    Its slope is that of the best line, times the share of the curve that the line explains.
    """
    days, curves = np.array(axis.knots), points[2:, :-1]
    shares, length = shares / shares.sum(), np.ptp(days)
    time, curves = days - shares @ days, curves - (curves @ shares)[:, None]
    slopes = curves @ (shares * time) / (shares @ time**2)
    explained = (slopes**2).sum() * (shares @ time**2) / ((curves**2 @ shares).sum() or 1.0)
    rise = explained * slopes * length
    end = np.concatenate([[0, np.hypot(points[1, -2], np.abs(rise).max())], points[2:, -2] + rise])
    return replace(axis, knots=(*axis.knots, float(days[-1] + length))), np.insert(points, -1, end, 1)
