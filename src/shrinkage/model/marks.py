"""Annotations that say how a field of the model is saved."""

from typing import Annotated, TypeAlias

from shrinkage.arrays import Array

# An array that keeps its type, where a plain `Array` is float64.
Labels: TypeAlias = Annotated[Array, "labels"]
# An array in which NaN means that there is no value. The file has null there.
WithGaps: TypeAlias = Annotated[Array, "with gaps"]
# The metadata of a field that is left out of the file.
NOT_SAVED = {"saved": False}
