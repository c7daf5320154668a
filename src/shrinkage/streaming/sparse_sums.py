"""Sums of products kept as sparse matrices, for categories with too many levels for dense ones.

Such a matrix has an entry for each pair of levels that some row has. Its indicators are never centred.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.coded_table import CodedTable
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


def sparse_columns(table: CodedTable, origin: Array, extra: Array) -> Any:
    """a = (x − origin, extra) as compressed columns. Only the numbers have an origin."""
    return replace(table, numbers=table.numbers - origin[table.number_features]).with_numbers(extra.T).tocsc()


def sparse_products(columns: Any, weights: Array) -> Any:
    """Σ w·aaᵀ. Equal columns have exactly equal sums, so a level that every row has gets no spread."""
    weighted = columns.tocsr()
    weighted.data *= np.repeat(weights, np.diff(weighted.indptr))
    products = columns.T @ weighted
    products.sort_indices()
    return products
