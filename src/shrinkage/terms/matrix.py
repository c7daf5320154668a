"""Writing encoded columns into one matrix, of floats or with its categories as codes."""

from collections.abc import Mapping

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.coded_table import CodedTable, code_type, dense_pays

# Bytes. Where indicators as floats would take more, writing and reading them costs more than BLAS saves.
CODED_SAVING = 100e6
# For one `lam` that is so at a size this many times smaller.
_FEW_PASSES = 50


class MatrixWriter:
    """Holds the indicators from the start, and takes the numbers a few columns at a time.

    Args:
        is_indicator: For each feature.
        categories: By its first feature, which of each one's indicators is 1 in each row, or a negative.
        few_passes: Whether the matrix is for one `lam`, and not for a path.
    """

    def __init__(
        self, n_rows: int, is_indicator: Array, categories: Mapping[int, Array], few_passes: bool
    ) -> None:
        width, numbers = len(is_indicator), np.flatnonzero(~is_indicator)
        saving = 8 * n_rows * (width - len(numbers) - len(categories))
        least = CODED_SAVING / (_FEW_PASSES if few_passes else 1)
        self.matrix: Array | CodedTable
        if not dense_pays(n_rows, width, len(numbers) + len(categories)) or saving > least:
            self.matrix = _coded(n_rows, width, numbers, categories)
            self._numbers, self._places = self.matrix.numbers, (~is_indicator).cumsum() - 1
            return
        self.matrix = self._numbers = np.zeros((n_rows, width), order="F")
        self._places = np.arange(width)
        for first, chosen in categories.items():
            rows = np.flatnonzero(chosen >= 0)
            self._numbers[rows, chosen[rows].astype(np.intp) + first] = 1

    def numbers(self, features: Array, block: Array) -> None:
        self._numbers[:, self._places[features]] = block


def _coded(n_rows: int, width: int, numbers: Array, categories: Mapping[int, Array]) -> CodedTable:
    """Code 0 is for the rows with no indicator. A category's features end at the next one's, or a number."""
    firsts = sorted(categories)
    edges = np.union1d(numbers, [*firsts, width])
    stops = edges[np.searchsorted(edges, firsts, "right")]
    slots = [np.append(-1, np.arange(first, stop)) for first, stop in zip(firsts, stops, strict=True)]
    starts = np.cumsum([0, *map(len, slots)])
    codes = np.empty((len(firsts), n_rows), code_type(np.diff(starts).max()))
    for own, first in zip(codes, firsts, strict=True):
        np.add(categories[first].clip(-1), 1, out=own, dtype=own.dtype, casting="unsafe")
    return CodedTable(
        np.empty((n_rows, len(numbers)), order="F"),
        numbers,
        codes,
        starts,
        np.concatenate(slots),
        np.ones(width),
    )
