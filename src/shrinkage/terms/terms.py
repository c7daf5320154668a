"""Terms made from features: products such as x0^2*x1, and splines. They follow the features themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.columns.names import make_unique
from shrinkage.terms.splines import FEWEST_KNOTS, Spline

# The positions of the features multiplied, in order, each as often as its power.
Product: TypeAlias = tuple[int, ...]

# Stored entries of a sparse matrix that are copied at once, to be multiplied: about 100 MB.
_ENTRIES_AT_ONCE = 8_000_000


@dataclass(frozen=True, eq=False)
class Terms:
    """What is added to `inputs` features: `polynomial`, then `interactions`, then `splines`."""

    inputs: int
    polynomial: tuple[Product, ...] = ()
    interactions: tuple[Product, ...] = ()
    splines: tuple[Spline, ...] = ()

    @cached_property
    def products(self) -> tuple[Product, ...]:
        return self.polynomial + self.interactions

    @cached_property
    def sources(self) -> tuple[Product, ...]:
        """For each added term, the features that it is made from."""
        return self.products + tuple((s.feature,) for s in self.splines for _ in range(s.width))

    @property
    def width(self) -> int:
        return self.inputs + len(self.sources)

    def is_sound(self) -> bool:
        """Whether a record that came from a file can be used."""
        return all(
            source and min(source) >= 0 and max(source) < self.inputs for source in self.sources
        ) and all(
            s.knots.ndim == 1 and len(s.knots) >= FEWEST_KNOTS and (np.diff(s.knots) > 0).all()
            for s in self.splines
        )

    def names(self, features: Sequence[str] | None) -> tuple[str, ...]:
        """The features' names, x0, x1, ... if they have none, and then the terms'."""
        features = features or [f"x{j}" for j in range(self.inputs)]
        products = (product_name(product, features) for product in self.products)
        splines = (f"{features[s.feature]} spline {k + 1}" for s in self.splines for k in range(s.width))
        return tuple(make_unique([*features, *products, *splines]))

    def largest_of_sources(self, values: Array) -> Array:
        """From a value for each feature to one for each feature and term."""
        return np.append(values, [max(values[j] for j in source) for source in self.sources]).astype(
            values.dtype
        )

    def expand(self, X: DenseOrSparse, splines: Sequence[Spline] | None = None) -> DenseOrSparse:
        """The features and then the terms. Other `splines` stand in for these, padded to their widths."""
        dense = isinstance(X, np.ndarray)
        X = X if dense else _compressed_columns(X)
        curves = np.zeros((X.shape[0], len(self.sources) - len(self.products)), order="F")
        start = 0
        for own, spline in zip(self.splines, splines or self.splines, strict=True):
            if spline.width:
                curves[:, start : start + spline.width] = spline.basis(dense_column(X, spline.feature))
            start += own.width
        with np.errstate(over="ignore", invalid="ignore"):
            return self._dense(X, curves) if dense else self._sparse(X, curves)

    def _dense(self, X: Array, curves: Array) -> Array:
        columns = np.empty((self.width, len(X)))
        columns[: self.inputs], columns[self.inputs + len(self.products) :] = X.T, curves.T
        made: dict[Product, int] = {}
        for at, product in enumerate(self.products, self.inputs):
            parent = product[0] if len(product) == 2 else made.get(product[:-1])
            rest = columns[list(product[:-1])].prod(0) if parent is None else columns[parent]
            np.multiply(rest, columns[product[-1]], out=columns[at])
            made[product] = at
        return columns.T

    def _sparse(self, X: Any, curves: Array) -> DenseOrSparse:
        from scipy import sparse

        blocks, entries = [X], np.diff(X.indptr)
        for _, same_degree in groupby(self.products, len):
            factors = np.array(list(same_degree))
            batches = np.cumsum(entries[factors].sum(1)) // _ENTRIES_AT_ONCE
            for batch in np.split(factors, np.flatnonzero(np.diff(batches)) + 1):
                blocks.append(reduce(lambda a, b: a.multiply(b), (X[:, factor] for factor in batch.T)))
        return sparse.hstack([*blocks, sparse.csc_array(curves)], format="csc")


def product_name(product: Product, features: Sequence[str]) -> str:
    powers = ((features[j], len(list(run))) for j, run in groupby(product))
    return "*".join(name if power == 1 else f"{name}^{power}" for name, power in powers)


def dense_column(X: Any, position: int) -> Array:
    column = X[:, position] if isinstance(X, np.ndarray) else X.tocsc()[:, [position]].toarray()[:, 0]
    return column.astype(np.float64, copy=False)


def _compressed_columns(X: Any) -> Any:
    from scipy import sparse

    return sparse.csc_array(X, dtype=np.float64)
