"""Counting the training rows over each term's grid, with their actual and expected targets."""

import math
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.columns import arrays
from shrinkage.model.grids import MOST_POINTS, grid_of_rows
from shrinkage.model.model import Model
from shrinkage.model.parts import Part, Surface
from shrinkage.model.predicted import Predicted
from shrinkage.model.tally import Tally
from shrinkage.model.training import Training, quietly
from shrinkage.terms.encoders import CategoryColumn
from shrinkage.terms.summary import dense_column

MOST_TERMS = 100
# Past this many rows times terms, which take about half a second, a smaller sample is tallied.
_MOST_CELLS, _SAMPLED_CELLS = 10_000_000, 2_000_000
_MOST_OUTPUTS = 8
# The target of fewer rows is not kept, since a model file would then give away single rows'.
FEWEST_ROWS = 5
_DIGITS = 7
# A number with more than a few values has at most this many pools, of at least this many rows.
_FEW_POINTS, _POOLS, _ROWS_IN_POOL = 10, 30, 20


def tally_terms(model: Model, training: Training) -> tuple[Tally, ...]:
    """A tally for each of the largest terms. There is none for a sparse matrix."""
    breakdown = model.breakdown
    if training.sample is None and not (training.given and training.is_at_hand):
        return ()
    if not len(breakdown) or (training.given and arrays.is_sparse(training.given.X)):
        return ()
    sizes, exact = breakdown.sizes()
    largest = np.argsort(-sizes, kind="stable")[:MOST_TERMS].tolist()
    # Each part, with its size if the model alone tells that.
    parts = {breakdown.part(at): float(sizes[at]) if exact[at] else None for at in largest}
    parts = {part: size for part, size in parts.items() if not isinstance(part, Surface)}
    positions = {variable.position for part in parts for variable in part.variables}
    totals: tuple[Array, ...] = ()
    if training.sample is not None:
        columns = {j: _from_inputs(model, training.sample, j) for j in positions}
        share, weights = training.sample.shape[0] / model.rows, None
    else:
        most = _SAMPLED_CELLS // len(parts) if model.rows * len(parts) > _MOST_CELLS else None
        X, known, share = training.rows(model, most)
        with quietly():
            columns, weights = breakdown.read(X, positions), known.weights
        if len(model.coef) <= _MOST_OUTPUTS:
            totals = Predicted.of_known(model, known).totals(model)
    with np.errstate(all="ignore"):
        tallies = (_tally(part, size, columns, weights, totals, share) for part, size in parts.items())
        return tuple(filter(None, tallies))


def _tally(
    part: Part,
    size: float | None,
    columns: dict[int, Array],
    weights: Array | None,
    totals: tuple[Array, ...],
    share: float,
) -> Tally | None:
    values = [variable.values(columns) for variable in part.variables]
    axes = tuple(grid_of_rows(part, *own) for own in zip(part.variables, values, strict=True))
    shape = tuple(axis.size for axis in axes)
    if (points := math.prod(shape)) > MOST_POINTS:
        return None
    nearest = [(axis.places(own) + 0.5).astype(np.intp) for axis, own in zip(axes, values, strict=True)]
    cells = np.ravel_multi_index(nearest, shape)
    rows = np.bincount(cells, minlength=points)
    if size is None:
        effects = part(*values)
        deviations = effects - np.average(effects, 1, weights)[:, None]
        size = math.sqrt(np.average(deviations**2, 1, weights).mean())

    # Neighbouring numbers are pooled, so that each mean has enough rows to say something.
    pools = np.arange(points) if len(axes) > 1 or axes[0].kind == "levels" else _pools(rows)
    is_kept = np.bincount(pools, rows, points) >= FEWEST_ROWS

    def summed(each: Array) -> tuple[float, ...]:
        sums = np.where(is_kept, np.bincount(pools, np.bincount(cells, each, points), points), 0) / share
        return tuple(float(f"{total:.{_DIGITS}g}") for total in np.nan_to_num(sums).tolist())

    outcomes: tuple[Any, Any, Any] = (), (), ()
    if totals and len(axes) == 1:
        outcomes = summed(totals[0]), tuple(map(summed, totals[1])), tuple(map(summed, totals[2]))
    counts = tuple(np.rint(rows / share).astype(int).tolist())
    return Tally(part.name, axes, size, counts, *outcomes, share < 1) if size < 1e300 else None


def _pools(rows: Array) -> Array:
    """For each point of a number, the one in the middle of its pool. The last, for gaps, is alone."""
    pools, counts = np.arange(len(rows)), rows[:-1]
    is_few = np.count_nonzero(counts) <= _FEW_POINTS
    least = FEWEST_ROWS if is_few else max(_ROWS_IN_POOL, counts.sum() / _POOLS)
    first = 0
    for last in range(len(counts)):
        own, rest = counts[first : last + 1], counts[last + 1 :].sum()
        if own.sum() and (last == len(counts) - 1 or (own.sum() >= least and rest >= least / 2)):
            pools[first : last + 1] = round(np.average(np.arange(first, last + 1), weights=own))
            first = last + 1
    return pools


def _from_inputs(model: Model, X: Any, position: int) -> Array:
    """One column's values, from a matrix of training rows' input features."""
    assert model.encoding
    column, (first, stop) = model.encoding.column(position), model.terms.starts[position : position + 2]
    if isinstance(column, CategoryColumn):
        return np.rint(X[:, first:stop] @ (np.arange(stop - first) + column.has_reference)).astype(np.intp)
    numbers = dense_column(X, first)
    return numbers if stop - first == 1 else np.where(dense_column(X, first + 1) == 1, np.nan, numbers)
