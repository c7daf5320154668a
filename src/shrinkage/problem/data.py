"""A formulation with its rows in memory, and the samples of them that are fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.design.interfaces import Matrix
from shrinkage.families.cox import Survival
from shrinkage.problem.cox_loss import CoxLoss
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.loss import Loss


@dataclass(frozen=True)
class Sample:
    """Sorted, distinct rows and their positive weights, which sum to 1."""

    rows: Array
    weights: Array


@dataclass(frozen=True, kw_only=True)
class Data(Formulation):
    """A formulation and its rows. `y` and `offset` are (outputs, rows); the weights are the user's."""

    matrix: Matrix
    y: Array
    weights: Array
    offset: Array | None = None
    # For the Cox family, whose y is 1 where a row ends in an event.
    survival: Survival | None = None
    # From this data, with only a sample's rows weighted, to its `factors`.
    adapt: Callable[["Data"], Array] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "outputs", len(self.y))

    @cached_property
    def everything(self) -> Sample:
        return self.weighted(self.weights)

    def sample(self, indices: Array) -> Sample:
        """The sample of these rows. An index given twice counts twice."""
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
        """The data with the columns and the penalty factors that these rows alone give."""
        data = replace(self, adapt=None)
        if self.rules.rebuild:
            matrix = self.rules.rebuild(sample.rows, sample.weights)
            data = replace(data, matrix=matrix, rules=replace(self.rules, rebuild=None))
        if self.adapt:
            weights = np.bincount(sample.rows, sample.weights, len(self.weights))
            data = replace(data, factors=self.adapt(replace(data, weights=weights)))
        return data

    @staticmethod
    def weighted(weights: Array) -> Sample:
        rows = np.arange(len(weights)) if weights.all() else np.flatnonzero(weights)
        return Sample(rows, (weights if len(rows) == len(weights) else weights[rows]) / weights.sum())

    @property
    def memory_budget(self) -> float:
        return self.matrix.memory_budget

    @cached_property
    def filled_with(self) -> Array:
        column = self.matrix.column
        return np.array([column(j)[column(indicator).argmax()] for j, indicator in self.fills])
