"""Checks on the arrays that users pass. Some phrases are those that scikit-learn's own checks look for."""

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.design.coded_table import CodedTable
from shrinkage.errors import InputError

if TYPE_CHECKING:
    from shrinkage.design.interfaces import Matrix


def is_sparse(X: object) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_arrow_batch(X: object) -> bool:
    """Whether X is a RecordBatch, which narwhals does not take for a table."""
    return isinstance(X, getattr(sys.modules.get("pyarrow"), "RecordBatch", ()))


def is_table(X: object) -> bool:
    if X is None or isinstance(X, np.ndarray) or is_sparse(X):
        return False
    if not any(name in sys.modules for name in ("pandas", "polars", "pyarrow")):
        return False
    import narwhals as nw

    # Wrapping a pandas table would go through all its names: 15 ms for 40,000.
    if nw.dependencies.is_pandas_dataframe(X) or is_arrow_batch(X):
        return True
    return isinstance(nw.from_native(X, pass_through=True), nw.DataFrame | nw.LazyFrame)


def as_features(X: Any) -> DenseOrSparse:
    """A 2-D array of a type that the kernels read, or a sparse one; without a copy if it already is."""
    if not is_sparse(X):
        X = as_numbers(X, "X")
    elif X.dtype.kind == "c":
        raise InputError("Complex data not supported: X must be real. Pass its real and imaginary parts.")
    if X.ndim != 2:
        raise InputError(
            f"X must have rows and columns, but its shape is {X.shape}. Reshape your data: "
            "X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row."
        )
    if X.shape[0] == 0:
        raise InputError(f"X has no rows (shape={X.shape}). Check the step that selected them.")
    if X.shape[1] == 0:
        raise InputError(
            f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required. Add a column."
        )
    return X


def as_matrix(X: DenseOrSparse | CodedTable, find_codes: bool = False) -> "Matrix":
    """Wrap X for the solvers. The imports are late, so that predicting does not load Numba.

    With `find_codes`, a sparse matrix that is a table of categories is stored as one.
    """
    if find_codes and is_sparse(X):
        from shrinkage.design.one_hot import as_coded_table

        X = as_coded_table(X) or X
    if isinstance(X, np.ndarray):
        from shrinkage.design.dense import DenseMatrix

        return DenseMatrix(X)
    if isinstance(X, CodedTable):
        from shrinkage.design.coded import CodedMatrix

        return CodedMatrix(X)
    from shrinkage.design.sparse import SparseMatrix

    return SparseMatrix(X)


def as_numbers(values: Any, name: str) -> Array:
    try:
        array = np.asarray(values)
        if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
            array = np.ma.filled(values.astype(np.float64), np.nan)
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except ValueError as error:
        raise InputError(
            f"{name} is not an array of numbers: {error}. Text and categories need a dataframe as X, "
            "and LogisticRegression or family='binomial' as y."
        ) from None
    if array.dtype.kind == "c":
        raise InputError(
            f"Complex data not supported: {name} must be real. Pass its real and imaginary parts."
        )
    if array.dtype.kind not in "fiub":
        raise InputError(f"{name} holds {array.dtype} values. Convert them to numbers, or pass a dataframe.")
    readable = array.dtype.isnative and (array.dtype.kind != "f" or array.itemsize in (4, 8))
    return array if readable else array.astype(np.float64)


def one_per_row(values: Array, name: str, n: int) -> Array:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    if values.ndim != 1:
        raise InputError(
            f"{name} should be a 1d array with one value for each row, but its shape is {values.shape}."
        )
    if len(values) != n:
        raise InputError(f"X has {n:,} rows but {name} has {len(values):,}. They must be the same length.")
    return values


def finite_numbers(values: Any, name: str, n: int) -> Array:
    """The values as float64, after a check that there is a finite one for each row."""
    numbers = one_per_row(as_numbers(values, name), name, n).astype(np.float64, copy=False)
    if not (finite := np.isfinite(numbers)).all():
        row = finite.argmin()
        raise InputError(
            f"{name} contains {'NaN' if np.isnan(numbers[row]) else 'infinity'} in row {row} "
            "(counting from 0). Fix or drop that row."
        )
    return numbers


def distinct(labels: Array) -> tuple[Array, Array]:
    """The sorted distinct labels, and each row's position among them."""
    if labels.dtype.kind in "biuf" and len(labels):  # Two labels are found ten times faster than by sorting.
        ends = np.array([labels.min(), labels.max()])
        is_last = labels == ends[1]
        if ends[0] < ends[1] and (is_last | (labels == ends[0])).all():
            return ends, is_last.astype(np.intp)
    if labels.dtype != object:
        return np.unique(labels, return_inverse=True)
    # Sorting only the distinct objects is ten times faster than NumPy's sort of them all.
    positions = {label: position for position, label in enumerate(sorted(set(labels)))}
    return np.fromiter(positions, object), np.fromiter(map(positions.__getitem__, labels), np.intp)


def rows_of(X: Any, rows: Array) -> Any:
    """Some rows of a table, an array or a sparse matrix of any format."""
    if is_table(X):
        from shrinkage.columns.frames import take_rows

        return take_rows(X, rows)
    return X.tocsr()[rows] if is_sparse(X) else X[rows]
