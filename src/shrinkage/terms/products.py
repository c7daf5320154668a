"""Which products of features are worth a term: counted without being listed, then listed.

A power of a 0/1 indicator is that indicator. Two features of one column (two levels, or a number
and its mark of missing values) multiply to zero or to a copy of one of them. Neither makes a term.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shrinkage.arrays import Array
from shrinkage.terms.terms import Product


@dataclass(frozen=True, eq=False)
class Factors:
    """Column c gives the features from `starts[c]` up to `starts[c + 1]`; only its first can be a number."""

    starts: Array
    is_indicator: Array

    def count(self, degree: int) -> int:
        """The features and their products up to this degree.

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
