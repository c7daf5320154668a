"""Every fold's least-squares problem from one read of X: each trains on the total less its own rows."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from shrinkage.problem.data import Data, Sample
from shrinkage.problem.moments import Moments, Quadratic
from shrinkage.selection.folds import Fold

# With less than this share of the weight left, the difference of two sums has too few digits.
_LEAST_SHARE = 1e-3


class FoldMoments:
    """The moments of all the rows, and of those that each fold holds out."""

    def __init__(self, data: Data, folds: list[Fold]) -> None:
        self.data, self.folds, self.total_weight = data, folds, data.weights.sum()
        everything = data.everything
        self.origin = Moments.origin_of(data, everything)
        # Where they would not fit, a fold's own moments are made when it needs them: a second read.
        self.stored: list[Moments] = []
        if len(folds) * 8 * len(self.origin) ** 2 <= data.memory_budget / 4:
            self.stored = self._read(folds)
        tested = np.concatenate([fold.test for fold in folds])
        if self.stored and len(tested) == len(everything.rows) and np.bincount(tested).max() == 1:
            self.total = Moments(
                sum((own.products for own in self.stored[1:]), self.stored[0].products),
                self.origin,
                len(data.y),
            )
        else:
            self.total = Moments.of(data, everything.rows, everything.weights, self.origin)

    def _read(self, folds: list[Fold]) -> list[Moments]:
        parts = [(fold.test, self.data.weights[fold.test] / self.total_weight) for fold in folds]
        return Moments.of_each(self.data, parts, self.origin)

    def own(self, number: int) -> Moments:
        return self.stored[number] if self.stored else self._read([self.folds[number]])[0]

    def training(self, number: int, sample: Callable[[], Sample]) -> Quadratic | None:
        """None where the fold must read its training rows for itself."""
        if self.folds[number].train is not None:
            return None
        rest = replace(self.total, products=self.total.products - self.own(number).products)
        if rest.products[rest.one, rest.one] < _LEAST_SHARE:
            return None
        return Quadratic.of(self.data, rest, sample, self.total.products.diagonal())
