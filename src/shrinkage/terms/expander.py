"""Products and splines of input features that are all in memory: the case of one block."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse
from shrinkage.columns import arrays
from shrinkage.design.coded_table import CodedTable, whole
from shrinkage.design.rules import ColumnRules
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.terms import expansion
from shrinkage.terms.summary import FeatureSummary, Observed
from shrinkage.terms.terms import Terms

if TYPE_CHECKING:
    from shrinkage.design.interfaces import Matrix

# 4 GB of float64. Cross-validation needs as much again.
MOST_CELLS = 500_000_000


@dataclass(frozen=True, eq=False)
class Expander:
    """The input features as they were `given`, with their `columns`' terms and each row's weight."""

    given: DenseOrSparse | CodedTable
    columns: Terms
    weights: Array
    spec: ModelSpec

    @cached_property
    def X(self) -> DenseOrSparse:
        return whole(self.given)

    @cached_property
    def _by_column(self) -> Any:
        """X in a form whose columns can be read."""
        arrays.as_matrix(self.X).check_finite()
        if isinstance(self.X, np.ndarray):
            return self.X
        from scipy import sparse

        stored = sparse.csc_array(self.X, dtype=np.float64, copy=True)
        stored.sum_duplicates()
        return stored

    @cached_property
    def _summary(self) -> FeatureSummary:
        splines = expansion.spline_knots(self.columns, self.spec)
        return FeatureSummary.of(self._by_column, self.weights, self.columns, splines)

    @cached_property
    def _room(self) -> float:
        """The number of features that may be added."""
        n, p = self.X.shape
        # In a sparse matrix a product has no more entries than its emptiest factor.
        entries = n if isinstance(self.X, np.ndarray) else max(self._by_column.nnz / p, 1)
        return min(MOST_CELLS / entries, expansion.MOST_TERMS)

    def count(self, degree: int) -> int:
        """The number of input features and their products up to this degree."""
        return expansion.count_features(self.columns, self._summary, degree)

    def has_room_for(self, count: int) -> bool:
        return count - self.columns.inputs <= self._room

    def terms(self, degree: int) -> Terms:
        if not expansion.adds_terms(self.spec, degree):
            return self.columns
        return expansion.learn_terms(self.columns, self._summary, self.spec, degree, self._room)

    def matrix(self, terms: Terms) -> DenseOrSparse:
        return terms.expand(self._by_column) if terms.is_expanded else self.X

    def rules(self, terms: Terms) -> ColumnRules:
        """The terms' rules. Rebuilding costs least squares its single pass, so only some terms ask for it."""
        if not terms.depends_on_rows:
            return terms.rules()
        return replace(terms.rules(), rebuild=partial(self._rebuilt, terms))

    def _rebuilt(self, terms: Terms, rows: Array, weights: Array) -> "Matrix":
        observed = Observed.of(self._by_column, np.bincount(rows, weights, self.X.shape[0]), terms)
        return arrays.as_matrix(self.matrix(terms.relearnt(observed)))
