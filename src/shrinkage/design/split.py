"""A tall table's features in little memory: an indicator needs one byte a row, not eight."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse


@dataclass(frozen=True, eq=False)
class Split:
    """A dense matrix in two arrays: its columns of numbers as floats, and its indicators as bytes."""

    numbers: Array
    indicators: Array
    is_indicator: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.numbers), len(self.is_indicator)

    @cached_property
    def places(self) -> Array:
        """Each feature's column in its own array."""
        return np.where(self.is_indicator, self.is_indicator.cumsum(), (~self.is_indicator).cumsum()) - 1

    def joined(self, rows: Array | slice = slice(None)) -> Array:
        numbers = self.numbers[rows]
        matrix = np.empty((len(numbers), self.shape[1]), order="F")
        matrix[:, ~self.is_indicator], matrix[:, self.is_indicator] = numbers, self.indicators[rows]
        return matrix


def whole(matrix: DenseOrSparse | Split) -> DenseOrSparse:
    return matrix.joined() if isinstance(matrix, Split) else matrix
