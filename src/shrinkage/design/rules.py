"""What must be learnt again about a matrix's columns on each set of training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from shrinkage.arrays import Array

if TYPE_CHECKING:
    from shrinkage.design.interfaces import Matrix


@dataclass(frozen=True)
class ColumnRules:
    """How an encoded table's columns depend on the training rows, so that no fold leaks.

    Attributes:
        fills: Pairs (column, its 0/1 indicator of missing values). The column holds one constant
            where the indicator is 1, and each fold moves that to its own observed weighted mean.
        scales: From the columns' standard deviations on the training rows to the scales s_j of
            the penalty under `standardize=True`. None keeps the standard deviations.
        rebuild: For columns that depend on the training rows in any other way: from those rows and
            their weights to the whole matrix, with the same columns. It replaces `fills`.
    """

    fills: tuple[tuple[int, int], ...] = ()
    scales: Callable[[Array], Array] | None = None
    rebuild: Callable[[Array, Array], "Matrix"] | None = None
    # The (first, stop) columns of each category that has an indicator for every level.
    categories: tuple[tuple[int, int], ...] = ()
