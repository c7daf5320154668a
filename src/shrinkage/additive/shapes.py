"""Monotone curves and bands of steps, as sums of ramps whose coefficients may not be negative."""

from collections.abc import Container
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from shrinkage.additive.blocks import Block, Gram, histograms
from shrinkage.additive.evidence import Groups, Kind
from shrinkage.additive.round_cuts import round_cut
from shrinkage.additive.search import Search
from shrinkage.additive.sides import Side
from shrinkage.additive.state import Part, State
from shrinkage.additive.variables import Variable
from shrinkage.arrays import Array

_MOST_BANDS = 12
# The χ² that a new band must explain. The best of many places to cut explains about 6 by chance.
_COST_OF_BAND = 12.0
# A band with less than this share of the rows must explain this many times more, as a few outliers can.
_SMALL_BAND, _COSTS_OF_SMALL_BAND = 0.02, 4
# Rows with one value are a cluster, such as a household, if a band holds this many values on average.
_VALUES_PER_BAND = 4
_MOST_RAMPS = 20
# A ramp's prior deviation, as a multiple of its size in the unconstrained fit.
_RAMP_DEVIATION = 2.0


def choose_bands(search: Search, paired: Container[int] = ()) -> None:
    """Gives each variable with steps the few cuts that best fit what the other terms leave.

    The `paired` columns get at least one, since a surface may need a cut that does nothing alone.
    """
    state, places, banded = search.state, search.sides.places, dict[Variable, Variable]()
    for part in state.parts:
        (side,) = sides = part.block.sides
        if side.variable.has_steps:
            mass = histograms(places, sides, state.curvature[None])[0]
            pull = histograms(places, sides, state.residual) + mass * part.block.table(part.theta)
            noise = state.noise * _inflation(state, side)
            cost = _COST_OF_BAND * state.outputs
            starts = _best_starts(pull[:, :-1] / noise**0.5, mass[:-1], side.shares[:-1], cost)
            if not starts and side.axis.knots and side.axis.column in paired:
                starts = [1 + int(np.abs(side.shares[:-2].cumsum() - side.shares[:-1].sum() / 2).argmin())]
            cuts = tuple(round_cut(side, at - 1) for at in starts)
            banded[side.variable] = replace(side.variable, cuts=cuts)
    if banded:
        search.variables = [banded.get(variable, variable) for variable in search.variables]
        search.start_curves()
        search.refit_curves()


def _inflation(state: State, side: Side) -> float:
    """How many times noisier a band is because the rows of one group, or one value, share their residual."""
    inflation = float(state.clustering(side.between))
    if len(side.variable.distribution[0]) < _VALUES_PER_BAND * side.axis.size:
        return inflation
    _, clusters, sizes = np.unique(side.variable.values, return_inverse=True, return_counts=True)
    # A value that fills a band, such as zero, is no cluster.
    residual = state.residual * (sizes[clusters] < len(clusters) / side.axis.size)
    together = sum((np.bincount(clusters, own) ** 2).sum() for own in residual)
    return max(inflation, together / ((residual**2).sum() or 1.0))


def _best_starts(pull: Array, mass: Array, shares: Array, cost: float) -> list[int]:
    """Where each band but the first starts, by dynamic programming on Σ (band's pull)²/(band's mass)."""
    pulls, masses = np.cumsum(np.pad(pull, ((0, 0), (1, 0))), 1), np.cumsum(np.append(0, mass))
    spans = masses - masses[:, None]
    gains = ((pulls[:, None] - pulls[:, :, None]) ** 2).sum(0) / np.where(spans > 0, spans, np.inf)
    below = np.cumsum(np.append(0, shares))
    gains[below - below[:, None] < _SMALL_BAND * below[-1]] -= (_COSTS_OF_SMALL_BAND - 1) * cost
    gains[spans <= 0] = -np.inf
    best, totals, last_starts = gains[0], [gains[0, -1]], []
    for cuts in range(1, _MOST_BANDS):
        extended = best[:, None] + gains
        last_starts.append(extended.argmax(0))
        best = extended.max(0)
        totals.append(best[-1] - cuts * cost)
    starts = [len(mass)]
    for own in reversed(last_starts[: int(np.argmax(totals))]):
        starts.append(int(own[starts[-1]]))
    return starts[:0:-1]


def constrain(state: State) -> tuple[Array, Array]:
    """Replaces monotone curves and steps by ramps. Returns a mask of those, and their L1 weights.

    A step's weight is inverse to its first size, which makes the fused lasso adaptive: it removes a doubtful
    step, and hardly shrinks a clear one.
    """
    parts, bounded, slopes, freedom = [], [], [], state.freedom
    for part, span in zip(state.parts, state.spans, strict=True):
        variable, ramps = part.block.sides[0].variable, 0
        is_fused = variable.has_steps and len(state.eta) == 1
        if len(part.block.sides) == 1 and (variable.source.direction or is_fused):
            count = (
                len(part.block.sides[0].shares) if is_fused else min(round(freedom[span].sum()), _MOST_RAMPS)
            )
            part, ramps = _as_ramps(state, part, max(count, 1))
        if part.block.width:
            parts.append(part)
            bounded.append(np.arange(part.block.width) < ramps)
            slopes.append(
                np.divide(
                    state.noise, part.theta[0], np.zeros(part.block.width), where=bounded[-1] & is_fused
                )
            )
    if [part.block for part in parts] != state.blocks:
        state.set_parts(parts)
    return np.concatenate([*bounded, [False]]), np.concatenate([*slopes, [0.0]])


def _as_ramps(state: State, part: Part, count: int) -> tuple[Part, int]:
    """The curve's nearest monotone one, cut into up to `count` ramps, and how many. Missing values follow."""
    (side,) = part.block.sides
    table, direction = part.block.table(part.theta)[0], side.variable.source.direction
    shares, values = side.shares[:-1] + 1e-12, table[:-1]
    if direction:
        values = isotonic_regression(values, weights=shares, increasing=direction > 0).x
    rises = np.diff(values)
    moving = np.flatnonzero(np.abs(rises) > 1e-12 * np.abs(table).max())
    pieces = np.array_split(moving, min(count, len(moving))) if len(moving) else []
    ramps = np.zeros((len(table), len(pieces)))
    for ramp, piece in zip(ramps.T, pieces, strict=True):
        ramp[piece + 1] = rises[piece]
        ramp[:-1] = np.cumsum(ramp[:-1])
        ramp[:-1] -= np.average(ramp[:-1], weights=shares)
    missing = side.missing - side.shares[-1]
    functions = np.hstack([ramps, missing])
    first = np.append(
        np.ones(len(pieces)), [table[-1] - np.average(values, weights=shares)] * missing.shape[1]
    )
    gram = Gram(state.sides.places, part.block.sides, state.curvature)
    sizes = np.sqrt((functions * gram.times(functions)).sum(0) / gram.total)
    theta = first * sizes
    ratios = (_RAMP_DEVIATION * theta) ** 2 * gram.total / state.noise
    block = Block.of(part.block.sides, gram, functions / sizes, [Groups.of(Kind.LINE, np.ones(len(theta)))])
    return Part(block, theta[None], ratios / (1 + ratios)), len(pieces)
