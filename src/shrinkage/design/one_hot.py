"""Recognising a sparse matrix that is a table of categories, such as a one-hot encoder gives."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Array
from shrinkage.design.coded_table import CodedTable, code_type

# With fewer entries the search would cost a good part of the fit, and with more in a row so would Hessians.
_FEWEST_ENTRIES, _MOST_IN_A_ROW = 100_000, 32
# Codes and numbers may have this many cells for each entry of the matrix.
_MOST_CELLS = 1.5


def as_coded_table(X: Any) -> CodedTable | None:
    """The matrix as numbers and categories, or None if it is no such table.

    A category is a run of columns of which no row has two, each with one positive value throughout.
    """
    n, p = X.shape
    most = min(_MOST_CELLS * X.nnz / n, _MOST_IN_A_ROW)
    if X.nnz < _FEWEST_ENTRIES or p > n or X.format not in ("csr", "csc") or not X.has_canonical_format:
        return None
    lengths = np.diff(X.indptr) if X.format == "csr" else np.bincount(X.indices, minlength=n)
    if lengths.max() > most:
        return None
    X = sp.csr_array(X)
    columns, heights = X.indices.astype(np.intp), np.ones(p)
    heights[columns] = X.data
    is_number = ~(np.isfinite(heights) & (heights > 0))
    is_number[columns[X.data != heights.take(columns)]] = True
    firsts = _first_columns(X.indptr, columns, is_number, most)
    if firsts is None or is_number.all():
        return None

    numbers, is_category = np.flatnonzero(is_number), ~is_number[firsts]
    sizes = np.diff(firsts, append=p)
    slots = [
        np.append(-1, first + np.arange(size))
        for first, size in zip(firsts[is_category], sizes[is_category], strict=True)
    ]
    # The numbers' entries all go to a last, spare row.
    category = np.repeat(np.where(is_category, is_category.cumsum() - 1, len(slots)), sizes)
    codes = np.zeros((len(slots) + 1, n), code_type(sizes.max() + 1))
    code = (np.arange(1, p + 1) - np.repeat(firsts, sizes)).astype(codes.dtype)
    codes.ravel()[(category * n).take(columns) + np.repeat(np.arange(n), lengths)] = code.take(columns)
    dense = X[:, numbers].astype(np.float64).toarray(order="F") if len(numbers) else np.empty((n, 0))
    starts = np.cumsum([0, *map(len, slots)])
    return CodedTable(
        dense, numbers, codes[:-1], starts, np.concatenate(slots), np.where(is_number, 1, heights)
    )


def _first_columns(row_starts: Array, columns: Array, is_number: Array, most: float) -> Array | None:
    """Where each category or number begins, or None if there are over `most`."""
    p, previous = len(is_number), np.append(-1, columns)
    previous[row_starts] = -1
    # For each column, the last one before it that cannot be in its category.
    rival = np.full(p, -1)
    np.maximum.at(rival, columns, previous[:-1])
    apart = np.flatnonzero(is_number | np.roll(is_number, 1))
    rival[apart] = apart - 1
    firsts = [0]
    while (later := rival[firsts[-1] :] >= firsts[-1]).any():
        firsts.append(firsts[-1] + int(later.argmax()))
        if len(firsts) > most:
            return None
    return np.array(firsts)
