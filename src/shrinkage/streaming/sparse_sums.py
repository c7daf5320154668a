"""Sums of products kept as sparse matrices, for categories with too many levels for dense ones.

Such a matrix has an entry for each pair of levels that some row has. Its indicators are never centred.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Array
from shrinkage.design.coded_table import CodedTable
from shrinkage.design.codes import Codes
from shrinkage.design.level_hessian import among_levels, as_sparse_array
from shrinkage.problem.moments import Moments

# A value and its column's index.
_ENTRY_BYTES = 12


@dataclass(frozen=True)
class SparseMoments(Moments):
    """`categories` numbers each feature's category, and has −1 for a number. Indicators have the origin 0."""

    categories: Array = field(kw_only=True)

    @property
    def sums(self) -> Array:
        return self.products[[self.one]].toarray()[0]

    @property
    def indicators(self) -> Array:
        return np.flatnonzero(self.categories >= 0)


def sparse_bytes(moments: Mapping[int, Moments]) -> int:
    """The memory that the folds' moments take if they are sparse, and otherwise 0."""
    return sum(_ENTRY_BYTES * own.products.nnz for own in moments.values() if isinstance(own, SparseMoments))


def category_numbers(table: CodedTable) -> Array:
    """The `categories` of a table's features."""
    numbers = np.full(table.shape[1] + 1, -1)
    numbers[table.slot_features] = np.repeat(np.arange(len(table.codes)), np.diff(table.starts))
    return numbers[:-1]


def sparse_products(table: CodedTable, weights: Array, origin: Array, extra: Array) -> Any:
    """Σ w·aaᵀ for a = (x − origin, extra), where the first of `extra` is 1. Only numbers have an origin."""
    codes, slots, p = Codes(table.codes, table.starts), table.used_slots, table.shape[1]
    levels, others = table.slot_features[slots], np.append(table.number_features, p + np.arange(len(extra)))
    values, one = np.vstack([table.numbers.T - origin[table.number_features, None], extra]), -len(extra)
    weighted = values * weights
    corner, by_slot = weighted @ values.T, codes.histograms(weighted)
    # A level that every row has gets exactly the total weight, and so no spread.
    is_alone = np.add.reduceat(by_slot[one] != 0, table.starts[:-1]) == 1
    by_slot[one, np.repeat(is_alone, np.diff(table.starts)) & (by_slot[one] != 0)] = corner[one, one]

    border = sp.csr_array(by_slot[:, slots])
    pairs = as_sparse_array(among_levels(codes, slots, weights, 0)) + sp.diags_array(by_slot[one, slots])
    entries = sp.block_array([[pairs, border.T], [border, sp.csr_array(corner)]], format="coo")
    places = np.append(levels, others).astype(entries.row.dtype)
    return sp.csr_array((entries.data, (places[entries.row], places[entries.col])), entries.shape)
