"""Checked data and the shape of the penalty: all that defines a path except its rows and `lam`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.base import Matrix
from shrinkage.design.rules import ColumnRules
from shrinkage.families import Family
from shrinkage.families.cox import Survival
from shrinkage.problem.cox import CoxLoss
from shrinkage.problem.loss import Loss


@dataclass(frozen=True)
class Sample:
    """Sorted, distinct rows and their positive weights, which sum to 1."""

    rows: Array
    weights: Array


@dataclass(frozen=True)
class Data:
    """`y` and `offset` are (outputs, rows); the weights are as the user gave them.

    Where most of the user's `n_features` columns are empty, the matrix has only those in `kept`.
    """

    matrix: Matrix
    y: Array
    weights: Array
    family: Family
    factors: Array
    n_features: int
    kept: Array | None = None
    l1_ratio: float = 1.0
    standardize: bool = True
    fit_intercept: bool = True
    offset: Array | None = None
    rules: ColumnRules = field(default_factory=ColumnRules)
    # A limit on the Newton rounds for each `lam`. A tight one rules out the routes that have none.
    max_rounds: int | None = None
    # For the Cox family, whose y is 1 where a row ends in an event.
    survival: Survival | None = None
    # (2, columns) least and greatest coefficients in the user's units, which must allow zero.
    bounds: Array | None = None
    # A code from 0 for each column. A group has one penalty factor, and spans all the outputs.
    groups: Array | None = None
    # From this data, with only a sample's rows weighted, to its `factors`.
    adapt: Callable[["Data"], Array] | None = None
    # Each solution is given as these shares of itself, the rest being its unpenalised refit.
    blends: tuple[float, ...] = (1.0,)

    @cached_property
    def everything(self) -> Sample:
        return self.weighted(self.weights)

    def sample(self, indices: Array) -> Sample:
        """An index given twice counts twice."""
        if np.all(indices[1:] > indices[:-1]) and (weights := self.weights[indices]).all():
            return Sample(indices, weights / weights.sum())
        return self.weighted(self.weights * np.bincount(indices, minlength=len(self.weights)))

    def loss(self, rows: Array, weights: Array) -> Loss:
        """Σ w·loss on some rows, in the user's units."""
        y, offset = self.y.take(rows, 1), None if self.offset is None else self.offset.take(rows, 1)
        if self.survival:
            return CoxLoss.of(self.family, y, weights, offset, self.survival.take(rows))
        return Loss(self.family, y, weights, offset)

    @property
    def relearnt(self) -> bool:
        """Whether `learnt_on` has anything to do."""
        return bool(self.rules.rebuild or self.adapt)

    def learnt_on(self, sample: Sample) -> "Data":
        """With the columns and the penalty factors that these rows alone give."""
        data = replace(self, adapt=None)
        if self.rules.rebuild:
            matrix = self.rules.rebuild(sample.rows, sample.weights)
            data = replace(data, matrix=matrix, rules=ColumnRules(scales=self.rules.scales))
        if self.adapt:
            weights = np.bincount(sample.rows, sample.weights, len(self.weights))
            data = replace(data, factors=self.adapt(replace(data, weights=weights)))
        return data

    @property
    def smooth(self) -> bool:
        """Whether the penalty is a plain quadratic."""
        return self.l1_ratio == 0 and self.bounds is None

    @staticmethod
    def weighted(weights: Array) -> Sample:
        rows = np.arange(len(weights)) if weights.all() else np.flatnonzero(weights)
        return Sample(rows, (weights if len(rows) == len(weights) else weights[rows]) / weights.sum())

    @property
    def memory_budget(self) -> float:
        return self.matrix.memory_budget

    @cached_property
    def fills(self) -> Array:
        return np.array(self.rules.fills, np.intp).reshape(-1, 2)

    @cached_property
    def _filled_with(self) -> Array:
        column = self.matrix.column
        return np.array([column(j)[column(indicator).argmax()] for j, indicator in self.fills])

    def fill_moves(self, means: Array) -> Array:
        """How far each filled-in value is from the observed mean, given some rows' column means."""
        observed = 1 - means[self.fills[:, 1]]
        return (means[self.fills[:, 0]] - self._filled_with) / np.where(observed > 1e-12, observed, np.inf)
