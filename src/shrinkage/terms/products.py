"""Products of features: counting and listing those that are worth having, and computing them.

A power of a 0/1 indicator is that indicator. Two features of one column (two levels, or a number
and its mark of missing values) multiply to zero or to a copy of one of them. Neither makes a term.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, pairwise
from typing import Any, ClassVar, TypeAlias

import numpy as np

from shrinkage.arrays import Array

# The positions of the features multiplied, in order, each as often as its power.
Product: TypeAlias = tuple[int, ...]

# Stored entries of a sparse matrix that are copied at once, to be multiplied: about 100 MB.
_ENTRIES_AT_ONCE = 8_000_000


@dataclass(frozen=True, eq=False)
class Products:
    """A basis with one feature for each product. A factor that is in `centres` has that subtracted first."""

    products: tuple[Product, ...]
    centres: Mapping[int, float]
    kind: ClassVar[str] = "product"


@dataclass(frozen=True, eq=False)
class Factors:
    """The input features that products are made from.

    Column c gives those from `starts[c]` up to `starts[c + 1]`; only its first can be a number.
    """

    starts: Array
    is_indicator: Array

    def count(self, degree: int) -> int:
        """Count the features and their products up to this degree.

        A column with m indicators offers 1 + m·t, and t + t² + ... more if it has a number. In the
        product of those series, the coefficient of t^d counts the terms of degree d.
        """
        indicators = np.diff(np.append(0, np.cumsum(self.is_indicator))[self.starts])
        numbers = np.diff(self.starts) - indicators
        total = np.ones(1, object)
        for (number, m), copies in Counter(zip(numbers.tolist(), indicators.tolist(), strict=True)).items():
            series = np.array([1, number + m, *[number] * (degree - 1)], object)
            while copies:  # By repeated squaring, since there may be a million columns.
                if copies % 2:
                    total = np.convolve(total, series)[: degree + 1]
                series, copies = np.convolve(series, series)[: degree + 1], copies // 2
        return int(total.sum()) - 1

    def polynomial(self, degree: int) -> tuple[Product, ...]:
        """Every product of 2 to `degree` features: x0^2, x0*x1, x1^2, x0^3, ..."""
        if degree == 1:
            return ()
        p, repeats = len(self.is_indicator), (~self.is_indicator).tolist()
        next_column = np.repeat(self.starts[1:], np.diff(self.starts)).tolist()
        products: list[Product] = []
        level: list[Product] = [(j,) for j in range(p)]
        for _ in range(degree - 1):
            level = [
                (*product, j)
                for product in level
                for j in (*product[-1:] * repeats[product[-1]], *range(next_column[product[-1]], p))
            ]
            products += level
        return tuple(products)

    def is_term(self, product: Product) -> bool:
        columns = np.searchsorted(self.starts, product, "right").tolist()
        return all(
            own != other or (a == b and not self.is_indicator[a])
            for (a, own), (b, other) in pairwise(zip(product, columns, strict=True))
        )


def product_name(product: Product, features: Sequence[str]) -> str:
    powers = ((features[j], len(list(run))) for j, run in groupby(product))
    return "*".join(name if power == 1 else f"{name}^{power}" for name, power in powers)


def write_products(basis: Products, X: Array, out: Array) -> None:
    """Write each product of X's columns to a column of `out`."""
    factors = list(X.T)
    for j, centre in basis.centres.items():
        factors[j] = factors[j] - centre
    made: dict[Product, Array] = {}
    for product, column in zip(basis.products, out.T, strict=True):
        rest = made.get(product[:-1])
        if rest is None:
            rest = reduce(np.multiply, (factors[j] for j in product[:-1]))
        made[product] = np.multiply(rest, factors[product[-1]], out=column)


def sparse_products(basis: Products, X: Any) -> Iterator[Any]:
    """The products of a CSC matrix's columns, in blocks."""
    from scipy import sparse

    if basis.centres:
        centres = np.zeros((1, X.shape[1]))
        centres[0, list(basis.centres)] = list(basis.centres.values())
        X = X - sparse.csc_array(np.ones((X.shape[0], 1))) @ sparse.csc_array(centres)
    entries = np.diff(X.indptr)
    for _, same_degree in groupby(basis.products, len):
        factors = np.array(list(same_degree))
        batches = np.cumsum(entries[factors].sum(1)) // _ENTRIES_AT_ONCE
        for batch in np.split(factors, np.flatnonzero(np.diff(batches)) + 1):
            yield reduce(lambda a, b: a.multiply(b), (X[:, factor] for factor in batch.T))
