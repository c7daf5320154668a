"""A tile's columns z = (x − centre, 1) with its categories left as codes, in place of an array."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.coded import CodedDesign
from shrinkage.design.interfaces import ColumnBlock, Design
from shrinkage.streaming.sparse_sums import sparse_products

# Up to this many columns are quicker as floats.
_FEW_COLUMNS = 8


@dataclass(frozen=True)
class CodedColumns:
    """Some of a design's columns, as a (columns, rows) array in `B @ z`, `u @ z.T` and `z[:, rows]`."""

    design: Design
    columns: Array
    transposed: bool = False
    # So that NumPy leaves `array @ z` to this class.
    __array_ufunc__ = None

    @cached_property
    def block(self) -> ColumnBlock:
        return self.design.take(self.columns, np.float64)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.columns), self.design.shape[0])[:: -1 if self.transposed else 1]

    @cached_property
    def T(self) -> "CodedColumns":
        other = CodedColumns(self.design, self.columns, not self.transposed)
        vars(other)["block"] = self.block
        return other

    def __rmatmul__(self, left: Array) -> Array:
        product = self.block.tdot if self.transposed else self.block.dot
        return product(left.reshape(1, -1, left.shape[-1])).reshape(*left.shape[:-1], -1)

    def __getitem__(self, at: tuple[slice, slice]) -> "CodedColumns":
        return CodedColumns(self.design.on(at[1]), self.columns)

    def take(self, columns: Array) -> Any:
        """Some of the columns: as an array, if they are few."""
        n = self.design.shape[0]
        if not len(columns):
            return np.zeros((0, n))
        chosen = CodedColumns(self.design, self.columns[columns])
        return chosen if len(columns) > _FEW_COLUMNS else chosen.block.rows(np.arange(n)).T

    def grams(self, weights: Array) -> Array:
        """Σ w·zzᵀ for each row of `weights`."""
        rows = np.arange(self.design.shape[0])
        return np.array([self.block.gram(own, rows) for own in weights])

    def sparse_gram(self, weights: Array) -> Any:
        """Σ w·zzᵀ as a sparse matrix, over all the columns. The indicators must not be centred."""
        design = self.design
        assert isinstance(design, CodedDesign)
        table = design.matrix.table.on(design.rows)
        return sparse_products(table, weights, design.centre, np.ones((1, len(weights))))
