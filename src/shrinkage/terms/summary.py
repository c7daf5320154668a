"""What products and splines are learnt from: small summaries of input features, which add up over blocks.

    summary = FeatureSummary.of(X, weights, terms, spline_knots(terms, spec))   # for each block; then `+`
    terms = learn_terms(terms, summary, spec, degree)
    observed = Observed.of(X, weights, terms)     # for each block of a fold's training rows; then `+`
    fold_terms = terms.relearnt(observed)         # `summary.observed` of those rows serves too

X is a NumPy array or a sparse matrix. Rows of weight 0 are ignored. Up to rounding, nothing that is
learnt depends on how the rows were cut into blocks, or on the values that their gaps were filled with.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse

if TYPE_CHECKING:
    from shrinkage.terms.terms import Terms

# Beyond this many distinct values, a sample of them places the knots, to within about 0.5% in rank.
MOST_DISTINCT = 10_000
# These first rows rule out nearly every column of measurements as an indicator.
_FIRST_ROWS = 50


@dataclass(frozen=True, eq=False)
class Moments:
    """The total weight of some rows, and each column's weighted mean and sum of squares about it."""

    weight: float
    mean: Array
    squares: Array

    @classmethod
    def of(cls, X: Any, weights: Array) -> "Moments":
        weight = float(weights.sum())
        if not weight:
            return cls(0.0, np.zeros(X.shape[1]), np.zeros(X.shape[1]))
        with np.errstate(over="ignore", invalid="ignore"):
            if isinstance(X, np.ndarray):
                # About the first row: a constant then has exactly its own mean, and 1e9 + x keeps its digits.
                first = X[0].astype(np.float64)
                X = X - first
                raw_squares = np.einsum("i,ij,ij->j", weights, X, X)
            else:
                first, raw_squares = 0.0, weights @ X.multiply(X)
            shift = weights @ X / weight
            return cls(weight, first + shift, np.maximum(raw_squares - weight * shift**2, 0))

    def __add__(self, other: "Moments") -> "Moments":
        if not (self.weight and other.weight):
            return self if self.weight else other
        weight, step = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        with np.errstate(over="ignore", invalid="ignore"):
            squares = self.squares + other.squares + self.weight * share * step**2
        return Moments(weight, self.mean + share * step, squares)

    @property
    def sd(self) -> Array:
        return np.sqrt(self.squares / (self.weight or 1.0))


@dataclass(frozen=True, eq=False)
class Observed:
    """Of the rows that have a value: each filled feature's moments, and each spline's distinct values."""

    moments: Mapping[int, Moments]
    distinct: Mapping[int, Array]

    @classmethod
    def of(cls, X: DenseOrSparse, weights: Array, terms: "Terms", splines: Iterable[int] = ()) -> "Observed":
        """`splines` are the features that will have one, beside those that already have."""
        splines = {*splines, *(spline.feature for spline in terms.splines)}
        moments, distinct, counted = {}, {}, weights > 0
        for j in {*terms.fills, *splines}:
            rows = counted & (dense_column(X, j + 1) == 0) if j in terms.fills else counted
            values = dense_column(X, j)[rows]
            if j in terms.fills:
                moments[j] = Moments.of(values[:, None], weights[rows])
            if j in splines:
                distinct[j] = _sketch(values)
        return cls(moments, distinct)

    def __add__(self, other: "Observed") -> "Observed":
        return Observed(
            {j: own + other.moments[j] for j, own in self.moments.items()},
            {j: _sketch(np.append(own, other.distinct[j])) for j, own in self.distinct.items()},
        )


@dataclass(frozen=True, eq=False)
class FeatureSummary:
    """For each input feature: whether it holds only 0 and 1, its largest magnitude and its moments."""

    is_binary: Array
    largest: Array
    moments: Moments
    observed: Observed

    @classmethod
    def of(cls, X: Any, weights: Array, terms: "Terms", splines: Iterable[int] = ()) -> "FeatureSummary":
        """`splines` are the features that will have one."""
        X = X if isinstance(X, np.ndarray) else X.tocsc().astype(np.float64, copy=False)
        if not weights.all():
            X, weights = X[np.flatnonzero(weights)], weights[weights > 0]
        is_binary = _is_binary(X)
        is_binary[list(terms.fills)] = False
        return cls(is_binary, _largest(X), Moments.of(X, weights), Observed.of(X, weights, terms, splines))

    def __add__(self, other: "FeatureSummary") -> "FeatureSummary":
        return FeatureSummary(
            self.is_binary & other.is_binary,
            np.maximum(self.largest, other.largest),
            self.moments + other.moments,
            self.observed + other.observed,
        )

    def means_and_sds(self) -> tuple[Array, Array]:
        """Of each feature, over the rows that have a value."""
        means, sds = self.moments.mean.copy(), self.moments.sd
        for j, moments in self.observed.moments.items():
            means[j], sds[j] = moments.mean[0], moments.sd[0]
        return means, sds


def dense_column(X: Any, position: int) -> Array:
    column = X[:, position] if isinstance(X, np.ndarray) else X.tocsc()[:, [position]].toarray()[:, 0]
    return column.astype(np.float64, copy=False)


def _is_binary(X: Any) -> Array:
    if not isinstance(X, np.ndarray):
        others = np.append(0, np.cumsum((X.data != 0) & (X.data != 1)))
        return np.diff(others[X.indptr]) == 0
    is_binary = ((X[:_FIRST_ROWS] == 0) | (X[:_FIRST_ROWS] == 1)).all(0)
    suspects = X[:, is_binary]
    is_binary[is_binary] = ((suspects == 0) | (suspects == 1)).all(0)
    return is_binary


def _largest(X: Any) -> Array:
    if not X.shape[0]:
        return np.zeros(X.shape[1])
    if isinstance(X, np.ndarray):
        return np.maximum(-X.min(0).astype(np.float64), X.max(0))
    return np.ravel(abs(X).max(0).toarray())


def _sketch(values: Array) -> Array:
    """The distinct values, sorted. Of too many: the two ends, and those with the smallest hashes."""
    distinct = np.unique(values + 0.0)  # Adding 0 turns -0.0, which hashes differently, into 0.0.
    if len(distinct) <= MOST_DISTINCT:
        return distinct
    hashes = distinct.view(np.uint64)
    for odd in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):  # MurmurHash3's mixer, which is one to one.
        hashes = (hashes ^ (hashes >> np.uint64(33))) * np.uint64(odd)
    smallest = np.argpartition(hashes, MOST_DISTINCT)[:MOST_DISTINCT]
    return distinct[np.union1d(smallest, [0, len(distinct) - 1])]
