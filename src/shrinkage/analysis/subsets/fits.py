"""What every search shares: the groups of columns that it may choose, and its fits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from shrinkage.arrays import Array


@dataclass(frozen=True)
class Candidates:
    """Group g has columns[edges[g]:edges[g + 1]], and goes in or out whole. `forced` are in every fit."""

    columns: Array
    edges: Array
    forced: Array
    # The indicator columns of each category of over two levels, forced or not.
    categories: tuple[Array, ...] = ()

    def __len__(self) -> int:
        return len(self.edges) - 1

    @cached_property
    def widths(self) -> Array:
        return np.diff(self.edges)

    def of(self, group: int) -> Array:
        return self.columns[self.edges[group] : self.edges[group + 1]]

    def with_forced(self, groups: Iterable[int]) -> Array:
        return np.concatenate([self.forced, *map(self.of, groups)])

    def sums(self, values: Array) -> Array:
        """Each group's sum of a value for each column."""
        return np.add.reduceat(values[self.columns], self.edges[:-1]) if len(self) else np.zeros(0)


@dataclass(frozen=True)
class Fit:
    """θ is (outputs, columns), the intercept's last, and the loss a mean; both in the solvers' units."""

    groups: tuple[int, ...]
    columns: Array
    theta: Array
    loss: float
    df: int


class Searcher(Protocol):
    """Each search gives one fit for each size from 0 upward.

    A group of many columns lowers the loss by chance alone. So among fits of one size, each group pays
    a surcharge for its columns beyond the first: the criterion's price for them, as deviance a row.
    """

    def fit(self, groups: tuple[int, ...]) -> Fit: ...

    def forward(self) -> Iterator[Fit]: ...

    def backward(self) -> list[Fit]: ...

    def best(self) -> list[Fit]: ...
