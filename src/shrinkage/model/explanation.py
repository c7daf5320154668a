"""Each row's linear predictor as a baseline plus one contribution for each term."""

from functools import partial
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array, to_dense
from shrinkage.columns import arrays
from shrinkage.errors import InputError
from shrinkage.model.breakdown import BASELINE, OFFSET
from shrinkage.model.chunks import map_chunks
from shrinkage.model.frames import frame_of_matrix
from shrinkage.model.model import Model, check_finite, some_columns
from shrinkage.resources import free_memory
from shrinkage.targets.observations import Observations
from shrinkage.targets.sources import is_source

# A tile of 2 MB stays in the cache while it is turned from rows into columns.
_TILE_CELLS, _TILE_ROWS = 250_000, 256


def explain(model: Model, X: Any, offset: Any = None, exposure: Any = None) -> Any:
    """The frame of `Estimator.explain`."""
    given = Observations(X, None, offset=offset, exposure=exposure)
    sent = model.light(with_bases=True) if is_source(X) else model
    parts = map_chunks(model, given, partial(contributions, sent))
    names = contribution_names(model, offset is not None or exposure is not None)
    return frame_of_matrix(parts[0] if len(parts) == 1 else np.concatenate(parts), names, X, model)


def contribution_names(model: Model, with_offset: bool) -> list[str]:
    """With several outputs, all the names for each in turn, as "age [class]"."""
    from shrinkage.columns.names import make_unique

    names = [BASELINE, *model.breakdown.names, *[OFFSET] * with_offset]
    if len(model.coef) > 1:
        names = [f"{name} [{output}]" for output in model.output_names for name in names]
    return make_unique(names)


def contributions(model: Model, given: Observations) -> Array:
    """(rows, contributions) for rows in memory. The offset includes the logarithm of an exposure."""
    breakdown, X, n = model.breakdown, given.X, given.n_rows
    offset = model.known_part(given)
    shape = len(model.coef), 1 + len(breakdown) + (offset is not None), n
    if 8 * np.prod(shape, dtype=float) > max(2**28, free_memory() / 2):
        raise InputError(
            f"{n:,} rows with {shape[0] * shape[1]:,} contributions each would not fit in memory. "
            "Explain fewer rows at a time."
        )
    table = np.empty(shape)
    table[:, 0] = breakdown.baseline[:, None]
    if offset is not None:
        table[:, -1] = offset
    by_name = model.encoding if arrays.is_table(X) else None
    if not by_name:
        X = model.inputs(X)
    numbers, positions, bases, slopes = breakdown.lines()
    if not (by_name or model.is_additive):
        check_finite(X)
    if len(numbers):
        block, columns = X, positions
        if by_name or not isinstance(X, np.ndarray):
            some = some_columns(by_name, positions).transform(X) if by_name else X.tocsc()[:, positions]
            block, columns = to_dense(some), np.arange(len(positions))
        _write_lines(block, columns, bases, slopes, table[:, 1:], numbers)
    others = {
        number: breakdown.part(number) for number in np.setdiff1d(np.arange(len(breakdown)), numbers).tolist()
    }
    read = breakdown.read(X, (own.position for part in others.values() for own in part.variables))
    for number, part in others.items():
        table[:, 1 + number] = part(*(variable.values(read) for variable in part.variables))
    return table.reshape(-1, n).T


def _write_lines(X: Array, columns: Array, bases: Array, slopes: Array, out: Array, numbers: Array) -> None:
    """Writes (x − base)·slope for these columns of X to those `numbers` of (outputs, parts, rows) `out`."""
    own, parts = _as_slice(columns), _as_slice(numbers)

    def write(rows: slice) -> None:
        for output, slope in zip(out, slopes, strict=True):
            tile = output[parts, rows]
            tile[...] = X[rows, own].T
            tile -= bases[:, None]
            tile *= slope[:, None]
            if not isinstance(parts, slice):
                output[parts, rows] = tile

    tiles = list(threads.slices(len(X), max(_TILE_CELLS // len(columns), _TILE_ROWS)))
    with threads.budget(None):
        threads.each(write, tiles, out.size)


def _as_slice(positions: Array) -> slice | Array:
    """Rising positions as a slice if they have no gap, which makes a view and not a copy."""
    first, stop = int(positions[0]), int(positions[-1]) + 1
    return slice(first, stop) if stop - first == len(positions) else positions
