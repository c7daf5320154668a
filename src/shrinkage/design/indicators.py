"""Scaled indicators as a product C·E, where C stands for columns of codes and E is a small sparse matrix.

E says which indicators each slot has. So categories with few levels can share one column of joint codes,
such as 12 months by 7 weekdays, and every pass then has fewer columns to read.
"""

from dataclasses import dataclass
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.codes import Codes
from shrinkage.kernels.histograms import expand_pairs

# A joint column has at most this many slots for each square root of the rows, so that the table of a pair
# of them costs less to clear and read than to fill; and at most this many, so that it stays in the cache.
_SLOTS_PER_ROOT, _MOST_SLOTS = 0.5, 256
# Those of two categories of two levels.
_FEWEST_SLOTS = 4


class JointCodes(NamedTuple):
    """`members` has, for each slot, the slots of the separate codes that it stands for, padded with −1."""

    codes: Codes
    members: Array

    def on(self, rows: slice) -> "JointCodes":
        return JointCodes(self.codes.on(rows), self.members)


@dataclass(frozen=True, eq=False)
class Indicators:
    """`expansion` is E, (slots, columns). Its entries in a column all equal that column's height."""

    codes: Codes
    expansion: Any
    heights: Array

    @classmethod
    def of(cls, joined: JointCodes, places: Array, heights: Array) -> "Indicators":
        """Slot s of the separate codes has the indicator places[s], or none for −1.

        It holds heights[places[s]] in place of 1.
        """
        joint, columns = joined.codes, np.append(places, -1).take(joined.members)
        is_used = columns >= 0
        columns, starts = columns[is_used], np.append(0, is_used.sum(1).cumsum())
        expansion = sp.csr_array((heights[columns], columns, starts), (joint.slots, len(heights)))
        return cls(joint, expansion, heights)

    @threads.lazy
    def _transposed(self) -> Any:
        return self.expansion.T.tocsr()

    @property
    def _first_slots(self) -> slice:
        """Every row of data is in exactly one of them."""
        return slice(self.codes.starts[1])

    def tables(self, B: Array, constants: Array) -> Array:
        """What each slot adds to η, (problems, slots), for these coefficients and a constant each."""
        tables = self.expansion @ B.T
        tables[self._first_slots] += constants
        return tables.T

    def products(self, histograms: Array) -> tuple[Array, Array]:
        """From some values' histograms, their products with the indicators, and their totals."""
        return (self._transposed @ histograms.T).T, histograms[:, self._first_slots].sum(1)

    def gram(self, weights: Array, rows: Array, shift: Array) -> Array:
        """Σ w·zzᵀ over some rows, for z = indicators − shift."""
        half, own, kept = self.codes.pair_histograms(weights, rows, np.diff(self.expansion.indptr) > 0)
        np.fill_diagonal(half, own / 2)
        by_slot, out = np.zeros(self.codes.slots), np.empty((len(shift), len(shift)))
        by_slot[kept] = own
        left = self._transposed @ by_slot - weights.sum() / 2 * shift
        expand_pairs(half, self._entries(kept), left, shift, np.empty(len(own)), out)
        return out

    def _entries(self, kept: Array) -> tuple[Array, ...]:
        """E as `expand_pairs` takes it, with only the `kept` slots. The others have no entries."""
        by_slot, by_column = self.expansion, self._transposed
        ends = by_slot.indptr[kept + 1]
        slots = np.repeat(np.arange(len(kept)), np.diff(ends, prepend=0))
        places = slots, by_slot.indices, ends, by_column.indptr, np.searchsorted(kept, by_column.indices)
        return *(own.astype(np.intp, copy=False) for own in places), self.heights


def join_codes(codes: Codes) -> JointCodes:
    """Packs the columns into as few joint ones as it can, the largest first."""
    given, rows = codes.codes, codes.codes.shape[1]
    most = min(_SLOTS_PER_ROOT * sqrt(rows), _MOST_SLOTS)
    separate = JointCodes(codes, np.arange(codes.slots)[:, None])
    if len(given) < 2 or most < _FEWEST_SLOTS:
        return separate
    lowest = given.min(1)
    sizes = (given.max(1) - lowest.astype(np.intp) + 1).tolist()
    groups, counts = list[list[int]](), list[int]()
    for column in sorted(range(len(sizes)), key=lambda own: -sizes[own]):
        at = next((at for at, count in enumerate(counts) if count * sizes[column] <= most), len(groups))
        if at == len(groups):
            groups.append([])
            counts.append(1)
        groups[at].append(column)
        counts[at] *= sizes[column]
    if len(groups) == len(given):
        return separate

    starts = np.cumsum([0, *counts])
    joint = np.zeros((len(groups), rows), given.dtype)
    members = np.full((starts[-1], max(map(len, groups))), -1)
    for own, group, slots in zip(joint, groups, np.split(members, starts[1:-1]), strict=True):
        place_value = len(slots)  # A joint code has a digit for each column, in the base of its size.
        for digit, column in enumerate(group):
            if digit:
                own *= sizes[column]
            own += given[column] - lowest[column]
            place_value //= sizes[column]
            levels = np.arange(len(slots)) // place_value % sizes[column]
            slots[:, digit] = codes.starts[column] + lowest[column] + levels
    return JointCodes(Codes(joint, starts), members)
