"""A cheap checksum of rows and their positions, which shows whether two passes read the same data."""

from typing import Any

import numpy as np
import polars as pl

from shrinkage.arrays import Array
from shrinkage.io.pieces import Chunk

# The first rows all count, and then one in so many. A prime does not fall in step with the data.
_FIRST_ROWS, _STRIDE = 4096, 127
# An odd number with well mixed bits: 2⁶⁴ over the golden ratio.
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def checksum(chunk: Any, start: int) -> int:
    """The checksum of a chunk that starts at row `start`. Its sum over chunks does not depend on the cuts.

    Floats count to single precision, since a parallel query may add them in another order in each pass.
    """
    if not isinstance(chunk, Chunk) or not chunk.may_change:
        return 0
    first = np.arange(min(max(_FIRST_ROWS - start, 0), len(chunk)))
    rows = np.union1d(first, np.arange(-start % _STRIDE, len(chunk), _STRIDE))
    if not len(rows):
        return 0
    hashes = (rows + start).astype(np.uint64)
    for values in (chunk.X, *chunk.beside.values()):
        hashes = _mixed(hashes) + _row_hashes(values, rows)
    return sum(_mixed(hashes).tolist())


def _mixed(hashes: Array) -> Array:
    hashes = hashes * _MIXER
    return (hashes ^ (hashes >> np.uint64(32))) * _MIXER


def _row_hashes(values: Any, rows: Array) -> Array:
    if isinstance(values, pl.DataFrame):
        # A category's code depends on the order in which the levels were met.
        stable = values[rows].cast({pl.selectors.float(): pl.Float32, pl.selectors.categorical(): pl.String})
        return stable.select(pl.exclude(pl.Object)).hash_rows().to_numpy()
    if not hasattr(values, "iloc"):
        return _array_hashes(np.asarray(values[rows]))
    table = values.iloc[rows].to_frame() if values.ndim == 1 else values.iloc[rows]
    is_float = np.array([dtype.kind == "f" for dtype in table.dtypes])
    floats = table.iloc[:, is_float].to_numpy(np.float64, na_value=np.nan)
    hashes = _array_hashes(floats)
    for at in np.flatnonzero(~is_float):
        hashes = _mixed(hashes) + _array_hashes(table.iloc[:, at].to_numpy())
    return hashes


def _array_hashes(values: Array) -> Array:
    values = values.reshape(len(values), -1)
    if values.dtype.kind == "f":
        with np.errstate(over="ignore", invalid="ignore"):
            words = np.where(np.isnan(values), np.float32("nan"), values.astype(np.float32)).view(np.uint32)
    elif values.dtype.kind in "iubMm":
        words = values.astype(np.int64)
    else:
        texts = pl.Series(list(map(str, values.ravel().tolist())), dtype=pl.String)
        words = texts.hash().to_numpy().reshape(values.shape)
    by_column = np.arange(1, 2 * values.shape[1], 2, dtype=np.uint64)
    return _mixed(words.astype(np.uint64) + by_column * _MIXER).sum(axis=1, dtype=np.uint64)
