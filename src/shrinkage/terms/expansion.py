"""From `degree`, `interactions` and `splines` to the terms, and to what each fold learns again."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from itertools import product as every_choice
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.checks import is_whole
from shrinkage.columns import arrays
from shrinkage.design.rules import ColumnRules
from shrinkage.design.split import Split, whole
from shrinkage.errors import InputError
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.terms.features import Features
from shrinkage.terms.products import Factors
from shrinkage.terms.scales import IndicatorScales
from shrinkage.terms.splines import FEWEST_KNOTS, KNOTS, Spline
from shrinkage.terms.terms import Product, Terms, dense_column

if TYPE_CHECKING:
    from shrinkage.design.interfaces import Matrix

# Terms are listed and named one by one, which takes about a second for this many.
MOST_TERMS = 200_000
# 4 GB of float64. Cross-validation needs as much again.
MOST_CELLS = 500_000_000
MOST_KNOTS = 200
# The engine squares each term, and float64 ends at 1e308.
_LARGEST_DIGITS = 150


@dataclass(frozen=True, eq=False)
class Expander:
    """The features `X` before any term is added."""

    given: DenseOrSparse | Split
    features: Features
    rules: ColumnRules
    weights: Array

    @cached_property
    def X(self) -> DenseOrSparse:
        return whole(self.given)

    @cached_property
    def rows(self) -> Array:
        """Those that count."""
        return np.flatnonzero(self.weights)

    @cached_property
    def _stored(self) -> Any:
        """X in a form whose columns can be read."""
        arrays.as_matrix(self.X).check_finite()
        if isinstance(self.X, np.ndarray):
            return self.X
        from scipy import sparse

        stored = sparse.csc_array(self.X, dtype=np.float64, copy=True)
        stored.sum_duplicates()
        return stored

    @cached_property
    def _counted(self) -> Any:
        return self._stored if len(self.rows) == self.X.shape[0] else self._stored[self.rows]

    @cached_property
    def factors(self) -> Factors:
        X, encoding = self._counted, self.features.encoding
        if isinstance(X, np.ndarray):
            # The first rows rule out nearly every column of measurements.
            is_indicator = ((X[:50] == 0) | (X[:50] == 1)).all(0)
            suspects = X[:, is_indicator]
            is_indicator[is_indicator] = ((suspects == 0) | (suspects == 1)).all(0)
        else:
            is_indicator = np.diff(np.append(0, np.cumsum((X.data != 0) & (X.data != 1)))[X.indptr]) == 0
        return Factors(encoding.starts if encoding else np.arange(X.shape[1] + 1), is_indicator)

    def has_room_for(self, count: int) -> bool:
        n, p = self.X.shape
        # In a sparse matrix a product has no more entries than its emptiest factor.
        entries = n if isinstance(self.X, np.ndarray) else self._stored.nnz / p
        return count - p <= MOST_TERMS and (count - p) * entries <= MOST_CELLS

    def _refuse_too_many(self, count: int, cause: str) -> None:
        if not self.has_room_for(count):
            n, p = self.X.shape
            shown = f"{count:,}" if count < 1e18 else f"{Decimal(count):.2e}"
            raise InputError(
                f"{cause} would turn {p:,} features into {shown} terms, on {n:,} rows. "
                f"The limits are {MOST_TERMS:,} new terms and {MOST_CELLS:,} cells. "
                "Lower the degree, drop columns, or name the products that matter with interactions."
            )

    def terms(self, options: ModelSpec, degree: int) -> Terms | None:
        chosen, curved = _listed(options.interactions), _listed(options.splines)
        if degree == 1 and not chosen and not curved:
            return None
        count = self.factors.count(degree)
        self._refuse_too_many(count, f"degree={degree}")
        choices = [self.features.factors_of(product, "interactions") for product in chosen]
        count += sum(math.prod(map(len, factors)) for factors in choices)
        self._refuse_too_many(count, "The interactions")
        products = (p for given, own in zip(chosen, choices, strict=True) for p in self._products(given, own))
        interactions = tuple(product for product in dict.fromkeys(products) if len(product) > degree)
        knots = options.splines if isinstance(options.splines, Mapping) else dict.fromkeys(curved, KNOTS)
        splines = {s.feature: s for s in (self._named_spline(*pair) for pair in knots.items())}
        self._refuse_too_many(count + sum(s.width for s in splines.values()), "The splines")
        terms = Terms(self.X.shape[1], self.factors.polynomial(degree), interactions, (*splines.values(),))
        self._refuse_overflow(terms)
        return terms if terms.sources else None

    def _products(self, given: Any, factors: list[Array]) -> list[Product]:
        if len(factors) < 2:
            raise InputError(
                f"interactions has {given!r}, which is no product. Give a list of products, "
                "such as ['a*b', 'a^2*c'] or [('a', 'b')]."
            )
        choices = (tuple(sorted(choice)) for choice in every_choice(*map(self._without_marks, factors)))
        if not (products := [product for product in choices if self.factors.is_term(product)]):
            raise InputError(
                f"interactions has {given!r}, which makes no new term: it has a power of an indicator or "
                "a category, or a column that was left out. Remove it."
            )
        return products

    def _without_marks(self, features: Array) -> list[int]:
        """A column of numbers stands for its number, not also for its mark of missing values."""
        listed = features.tolist()
        return listed[:1] if tuple(listed) in self.rules.fills else listed

    def _named_spline(self, key: Any, knots: Any) -> Spline:
        if not (is_whole(knots) and FEWEST_KNOTS <= knots <= MOST_KNOTS):
            raise InputError(f"splines gives {key!r} {knots!r} knots. Give {FEWEST_KNOTS} to {MOST_KNOTS}.")
        found = self._without_marks(self.features.named(key, "splines"))
        if len(found) != 1 or not (spline := self._spline(found[0], knots, self.rows)).width:
            raise InputError(
                f"splines names {key!r}, but a spline needs numbers or dates with at least {FEWEST_KNOTS} "
                "distinct values. Leave that column out of splines."
            )
        return spline

    def _observed(self, feature: int, rows: Array) -> Array:
        """Which of these rows had a value of their own."""
        mark = dict(self.rules.fills).get(feature)
        return np.ones(len(rows), bool) if mark is None else dense_column(self._stored, mark)[rows] == 0

    def _spline(self, feature: int, knots: int, rows: Array) -> Spline:
        values = dense_column(self._stored, feature)[rows]
        return Spline.learn(feature, values[self._observed(feature, rows)], knots)

    def _refuse_overflow(self, terms: Terms) -> None:
        ends = self._counted.min(0), self._counted.max(0)
        low, high = (np.ravel(end.toarray() if arrays.is_sparse(end) else end).astype(float) for end in ends)
        digits = np.log10(np.maximum(np.maximum(-low, high), 1)).tolist()
        for at, product in enumerate(terms.products, terms.inputs):
            if (size := sum(digits[j] for j in product)) > _LARGEST_DIGITS:
                name = (replace(self.features, terms=terms).names or ())[at]
                raise InputError(
                    f"The term {name!r} reaches about 1e{size:.0f}, too large to square. "
                    "Lower the degree, or divide its columns by a constant."
                )

    def matrix(self, terms: Terms) -> DenseOrSparse:
        return terms.expand(self._stored)

    def rules_for(self, terms: Terms) -> ColumnRules:
        """Rebuilding costs least squares its single pass over X, so it is asked for only where needed."""
        scales = self.rules.scales
        if isinstance(scales, IndicatorScales):  # A product of indicators is an indicator.
            scales = IndicatorScales(~terms.largest_of_sources(~scales.indicators))
        filled = {column for column, _ in self.rules.fills}
        if not terms.splines and all(map(filled.isdisjoint, terms.products)):
            return ColumnRules(self.rules.fills, scales)
        return ColumnRules(scales=scales, rebuild=lambda rows, weights: self._rebuilt(terms, rows, weights))

    def _rebuilt(self, terms: Terms, rows: Array, weights: Array) -> "Matrix":
        X = self._stored.copy("F") if isinstance(self._stored, np.ndarray) else self._stored.copy()
        for column, mark in self.rules.fills:
            # A table's column of numbers stores every row, even in a sparse matrix.
            values = (
                X[:, column] if isinstance(X, np.ndarray) else X.data[X.indptr[column] : X.indptr[column + 1]]
            )
            if (observed := self._observed(column, rows)).any():
                known = values[rows[observed]]
                mean = known[0] + np.average(known - known[0], weights=weights[observed])
                values[dense_column(self._stored, mark) == 1] = mean
        splines = [self._spline(s.feature, len(s.knots), rows) for s in terms.splines]
        return arrays.as_matrix(terms.expand(X, splines))


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]
