"""A subset of each size and its score. Cross-validation repeats the whole search in each fold.

Where the features are over half the rows, AIC and BIC also pay 2·log C(p, k) for the number of
subsets of size k that the search could have picked (Chen and Chen's extended BIC).
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from math import lgamma, log

import numpy as np

from shrinkage import threads
from shrinkage.analysis.subsets.fits import Candidates, Fit, Searcher
from shrinkage.analysis.subsets.lasso import lasso_subsets
from shrinkage.analysis.subsets.least_squares import LeastSquares
from shrinkage.analysis.subsets.likelihood import Likelihood
from shrinkage.arrays import Array
from shrinkage.metrics.held_out import mean_and_se
from shrinkage.path.grid import LENGTH
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import Route, choose_route
from shrinkage.problem.data import Data
from shrinkage.problem.loss import Loss
from shrinkage.problem.moments import Quadratic
from shrinkage.selection.criteria import Criterion
from shrinkage.selection.fold_moments import FoldMoments
from shrinkage.selection.folds import Fold
from shrinkage.selection.predictions import linear_predictor

# With more candidates than the first number, a growing search ends after the second number of
# steps without a better AIC, or BIC if that decides. AIC favours larger fits than cross-validation.
_ALWAYS_SEARCHED, _PATIENCE = 30, 12
# The patience grows with the best size, as the criterion is flatter around a large one.
_OVERSHOOT = 1.25
# Entries of η scored at once.
_TILE = 1 << 20
# A level's share of the rows under this is the rounding of none.
_NO_SHARE = 1e-12


@dataclass(frozen=True)
class Sizes:
    """Entry k is for k groups beside the forced ones. `se` is None without folds."""

    fits: list[Fit]
    scores: Array
    se: Array | None
    training_error: Array


class Search:
    def __init__(self, data: Data, candidates: Candidates, method: str, folds: list[Fold] | None) -> None:
        self.data, self.candidates, self.method, self.folds = data, candidates, method, folds or []
        self.route = choose_route(data, LENGTH, len(self.folds) + 1)
        if method != "lasso" and self.route is not Route.MOMENTS:
            self.route = Route.WORKING_SET
        shared = folds and self.route is Route.MOMENTS and not data.rules.rebuild
        self.moments = FoldMoments(data, self.folds) if shared else None
        quadratic = Quadratic.of(data, self.moments.total, lambda: data.everything) if self.moments else None
        self.whole = InMemorySolver(data, lambda: data.everything, self.route, quadratic)

    def _fits(self, criterion: Criterion, training: InMemorySolver) -> Iterable[Fit]:
        kind = LeastSquares if self.data.family.quadratic else Likelihood
        extra = (self.candidates.widths - 1) * max(len(self.data.y) - 1, 1)
        searcher: Searcher = kind(training, self.candidates, extra * criterion.price / criterion.count)
        if not len(self.candidates):
            return [searcher.fit(())]
        if self.method == "lasso":
            return map(searcher.fit, lasso_subsets(training, self.candidates))
        return getattr(searcher, self.method)()

    def sizes(self, name: str, most: int | None) -> Sizes:
        """Up to `most` groups; with None, as far as is worth it."""
        count, fits, values = len(self.candidates), [], []
        criterion = Criterion.of("aic" if name == "cv" else name, self.whole, rescale=name == "cv")
        may_stop = most is None and self.method in ("forward", "lasso") and count > _ALWAYS_SEARCHED
        found = islice(self._fits(criterion, self.whole), None if most is None else most + 1)
        for k, fit in enumerate(found):
            if may_stop and k and fit.df > criterion.saturated_df / 2:
                break
            fits.append(fit)
            for_search = 2 * _log_subsets(count, k) * criterion.crowded
            values.append(criterion.value(fit.loss, fit.df) + for_search)
            if may_stop and k >= np.argmin(values) * _OVERSHOOT + _PATIENCE:
                break
        unit = self.data.family.error_scale * self.whole.scaling.y_scale**2
        training_error = unit * np.array([fit.loss for fit in fits])
        if name != "cv":
            return Sizes(fits, np.array(values), None, training_error)
        errors = threads.each(
            partial(self._held_out, criterion, len(fits)), range(len(self.folds)), self._work
        )
        weights = np.array([self.data.weights[fold.test].sum() for fold in self.folds])
        return Sizes(fits, *mean_and_se(np.array(errors), weights), training_error)

    @property
    def _work(self) -> float:
        """Small searches are mostly Python, which threads only slow down."""
        return np.inf if self.method == "best" and self.moments else 50.0 * self.data.matrix.entries

    def _training(self, fold: Fold, number: int | None = None) -> InMemorySolver:
        data, sample = self.data, cache(partial(fold.training_sample, self.data))
        quadratic = self.moments.training(number, sample) if self.moments and number is not None else None
        return InMemorySolver(
            data.learnt_on(sample()) if data.rules.rebuild else data, sample, self.route, quadratic
        )

    def _held_out(self, criterion: Criterion, length: int, number: int) -> Array:
        data, test = self.data, self.folds[number].test
        training = self._training(self.folds[number], number)
        fits = list(islice(self._fits(criterion, training), length))
        fits += fits[-1:] * (length - len(fits))  # A fold's lasso may never use as many.
        columns = np.unique(np.concatenate([fit.columns for fit in fits]))
        theta, total = np.zeros((length, len(data.y), len(columns))), np.zeros(length)
        for own, fit in zip(theta, fits, strict=True):
            own[:, np.searchsorted(columns, fit.columns)] = fit.theta
        for run in threads.slices(len(test), _TILE // (length * len(data.y))):
            rows = test[run]
            loss = Loss(data.family, data.y.take(rows, 1), data.weights[rows], None)
            eta = linear_predictor(training, training.matrix, rows, columns, theta)
            self._average_unseen_levels(training, rows, columns, theta, eta)
            total += loss.evaluate(eta, False).value
        return data.family.error_scale * total / data.weights[test].sum()

    def _average_unseen_levels(
        self, training: InMemorySolver, rows: Array, columns: Array, theta: Array, eta: Array
    ) -> None:
        """A level that the fold never saw gets the category's mean effect, not an arbitrary level's."""
        scaling = training.scaling
        for own in self.candidates.categories if self.data.fit_intercept else ():
            shares = scaling.centre[own]
            absent, no_reference = shares < _NO_SHARE, shares.sum() > 1 - _NO_SHARE
            if (absent.any() or no_reference) and (used := np.isin(columns, own)).any():
                marks = np.array([training.matrix.column(j)[rows] for j in own])
                unseen = marks[absent].any(0) | (no_reference & ~marks.any(0))
                at = columns[used]
                centred = marks[np.searchsorted(own, at)][:, unseen] - scaling.centre[at, None]
                eta[..., unseen] -= theta[..., used] * (scaling.scale[at] * scaling.y_scale) @ centred

    def frequencies(self, halves: list[Fold], size: int) -> Array:
        """The share of the halves in which each group is among the lasso's first `size`."""

        def first(half: Fold) -> tuple[int, ...]:
            return list(islice(lasso_subsets(self._training(half), self.candidates), size + 1))[-1]

        picked = [g for groups in threads.each(first, halves, self._work) for g in groups]
        return np.bincount(np.array(picked, np.intp), minlength=len(self.candidates)) / len(halves)


def _log_subsets(count: int, size: int) -> float:
    """Past half the columns it is that of all subsets, so that a larger fit never pays less."""
    if 2 * size >= count:
        return count * log(2)
    return lgamma(count + 1) - lgamma(size + 1) - lgamma(count - size + 1)
