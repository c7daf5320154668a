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

_TILE_CELLS, _TILE_ROWS = 30_000, 256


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
        if not model.is_additive:
            check_finite(X)

    numbers, positions, bases, slopes = breakdown.lines()
    if len(numbers):
        block = some_columns(by_name, positions).transform(X) if by_name else _columns(X, positions)
        for output, own in zip(table, slopes, strict=True):
            _write_lines(block, bases, own, output[1:], numbers)
    others = {
        number: breakdown.part(number) for number in np.setdiff1d(np.arange(len(breakdown)), numbers).tolist()
    }
    columns = breakdown.read(X, (own.position for part in others.values() for own in part.variables))
    for number, part in others.items():
        table[:, 1 + number] = part(*(variable.values(columns) for variable in part.variables))
    return table.reshape(-1, n).T


def _columns(X: Any, positions: Array) -> Any:
    if len(positions) == X.shape[1]:
        return X
    return X[:, positions] if isinstance(X, np.ndarray) else X.tocsc()[:, positions]


def _write_lines(block: Any, bases: Array, slopes: Array, out: Array, numbers: Array) -> None:
    """Writes (x − base)·slope for each of the block's columns to those rows of `out`."""
    block = to_dense(block).T
    # Each run of neighbouring parts is written a tile at a time, which stays in the cache.
    for run in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(numbers) > 1) + 1):
        own, parts = slice(run[0], run[-1] + 1), slice(numbers[run[0]], numbers[run[-1]] + 1)
        for rows in threads.slices(block.shape[1], max(_TILE_CELLS // len(run), _TILE_ROWS)):
            out[parts, rows] = (block[own, rows] - bases[own, None]) * slopes[own, None]
