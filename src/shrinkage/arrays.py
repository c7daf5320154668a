"""Names for the array types that the layers pass to each other."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A 2-D NumPy array or a SciPy sparse array. SciPy ships no types to say so.
DenseOrSparse: TypeAlias = Any
