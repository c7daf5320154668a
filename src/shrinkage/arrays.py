"""The array types that the layers pass to each other."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A 2-D NumPy array or a SciPy sparse array. SciPy ships no types to say so.
DenseOrSparse: TypeAlias = Any


def to_dense(X: Any) -> Array:
    """A NumPy array as it is; a sparse matrix or a table of codes written out."""
    return X if isinstance(X, np.ndarray) else X.toarray()
