"""What solvers may ask of a matrix.

A `Matrix` is the user's data. A `Design` is some of its rows, each column as (x − centre)·scale,
then one last column for the intercept. A `ColumnBlock` is some columns of a design, copied to be read
many times. Coefficients are (..., columns) and residuals (..., rows).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.kernels import packing
from shrinkage.kernels.sweep import Columns

TOO_LARGE = "X or y has values too large to square (over 1e150). Divide them by a constant."


def has_repeats(rows: Array) -> bool:
    """Whether sorted rows list any row twice, as a fold that the user gives may."""
    return bool((rows[1:] == rows[:-1]).any())


def has_outputs(values: Array) -> bool:
    """Whether each problem has more than one output."""
    return values.ndim == 3 and values.shape[1] > 1


def by_output(eta: Array, B: Array) -> Array:
    """A product's rows, shaped like B's. With one output they stay packed, for the compiled formulas."""
    return (packing.unpack(eta) if has_outputs(B) else eta).reshape(*B.shape[:-1], -1)


class ColumnBlock(ABC):
    shape: tuple[int, int]
    dtype: Any
    entries: int

    @abstractmethod
    def tiles(self, problems: int) -> list[slice]:
        """Runs of rows to take one at a time, so that both products find them in the cache."""

    @abstractmethod
    def dot(self, B: Array, tile: slice = ...) -> Array: ...

    def product_with(self, B: Array) -> Callable[[slice], Array]:
        """`dot` as a function of the tile, with the work that the tiles share done once."""
        return partial(self.dot, B)

    @abstractmethod
    def tdot(self, R: Array, tile: slice = ...) -> Array: ...

    @abstractmethod
    def gram(self, weights: Array, rows: Array) -> Array:
        """Σ w·zzᵀ over some rows, with one weight for each of them, in float64."""

    @abstractmethod
    def gram_cost(self, rows: int) -> float:
        """Roughly the nanoseconds that `gram` takes."""

    @abstractmethod
    def rows(self, rows: Array) -> Array:
        """A dense copy of a few rows."""

    @abstractmethod
    def columns(self, columns: Array) -> "ColumnBlock": ...

    def of_rows(self, rows: Array) -> "ColumnBlock":
        """The block of some rows. Only a block with `row_sizes` needs it."""
        raise NotImplementedError

    @abstractmethod
    def stored_columns(self) -> tuple[Columns, Array]:
        """The columns before centring, and their centres."""

    @property
    def row_sizes(self) -> Array | None:
        """Each row's sum of squares, where a Gram product is dear enough to take from a sample of rows."""
        return None


class Design(ABC):
    matrix: "Matrix"
    shape: tuple[int, int]
    dense = False

    @abstractmethod
    def dot(self, B: Array, columns: Array) -> Array:
        """The product of some columns with their coefficients."""

    @abstractmethod
    def tdot(self, R: Array) -> Array: ...

    @abstractmethod
    def on(self, rows: slice | Array) -> "Design":
        """The design of some of its rows, in order."""

    @abstractmethod
    def take(self, columns: Array, dtype: Any) -> ColumnBlock:
        """Copies sorted columns, of which the last is the intercept's."""

    @abstractmethod
    def for_one_problem(self, columns: Array) -> tuple[tuple, Array]:
        """Copies columns for `kernels.one_problem`, and gives the centres still to be subtracted."""

    @abstractmethod
    def entries(self, columns: Array) -> int:
        """How many entries these columns store."""

    @abstractmethod
    def restricted(self, columns: Array) -> "Design":
        """A design of only these columns, of which the last is the intercept's."""

    @abstractmethod
    def rows_in(self, run: slice) -> Array:
        """A dense copy of a few rows."""

    @abstractmethod
    def row_gram(self, weights: Array) -> Array:
        """Z·diag(weights)·Zᵀ."""


class Matrix(ABC):
    shape: tuple[int, int]
    entries: int
    nbytes: int
    dense = False
    # Whether its categories are stored as codes.
    coded = False

    @property
    def memory_budget(self) -> float:
        """The bytes that a fit may use beside the data."""
        return max(300e6, self.nbytes)

    @abstractmethod
    def column_moments(self, rows: Array, weights: Array) -> tuple[Array, Array]:
        """Means and variances over sorted, distinct rows, whose weights sum to 1."""

    @abstractmethod
    def origin(self, row: int) -> Array:
        """What to subtract before summing squares: a column near 1e9 would lose every digit."""

    @abstractmethod
    def cross_products(self, rows: Array, weights: Array, origin: Array, extra: Array) -> Array:
        """Σ w·aaᵀ for a = (x − origin, extra), with a weight and a column of `extra` for each row."""

    def cross_products_of_each(self, parts: list[tuple[Array, Array, Array]], origin: Array) -> list[Array]:
        """The `cross_products` of each (rows, weights, extra)."""
        return threads.each(
            lambda part: self.cross_products(part[0], part[1], origin, part[2]),
            parts,
            20 * self.cross_products_cost(),
        )

    @abstractmethod
    def cross_products_cost(self) -> float:
        """Roughly the nanoseconds that `cross_products` takes on all rows."""

    @abstractmethod
    def design(self, rows: Array, centre: Array, scale: Array) -> Design:
        """Standardises some rows lazily. `centre` and `scale` end with the intercept's: −1, and 1 or 0."""

    @abstractmethod
    def columns(self, columns: Array) -> "Matrix": ...

    @abstractmethod
    def column(self, column: int) -> Array: ...

    @abstractmethod
    def with_columns(self, rows: Array, extra: Array) -> "Matrix":
        """A copy of some rows, followed by the dense columns of `extra`."""

    @abstractmethod
    def refilled(self, fills: Array, moves: Array) -> "Matrix":
        """A copy with moves[i] added to column fills[i, 0] where column fills[i, 1] is 1."""

    @abstractmethod
    def first_not_finite(self) -> tuple[int, int, float] | None: ...

    def used_columns(self) -> Array | None:
        """The columns that have entries, where that is known without reading them."""
        return None

    def check_finite(self, summary: Array | None = None) -> None:
        """Raises for NaN or infinity. A finite `summary` of every entry spares the search."""
        if summary is not None and np.isfinite(summary).all():
            return
        if found := self.first_not_finite():
            row, column, value = found
            raise InputError(
                f"X contains {'NaN' if np.isnan(value) else 'infinity'} in row {row}, column {column} "
                "(counting from 0). Fix or drop that row; in a dataframe, missing values are filled for you."
            )
        if summary is not None:
            raise InputError(TOO_LARGE)
