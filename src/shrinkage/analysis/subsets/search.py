"""A subset of each size and its score. Cross-validation repeats the whole search in each fold.

Where the features are over half the rows, AIC and BIC also pay 2·log C(p, k) for the number of
subsets of size k that the search could have picked (Chen and Chen's extended BIC).
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

import numpy as np

from shrinkage import threads
from shrinkage.analysis.subsets.candidates import Candidates, Fit, Searcher
from shrinkage.analysis.subsets.least_squares import LeastSquares
from shrinkage.analysis.subsets.likelihood import Likelihood
from shrinkage.arrays import Array
from shrinkage.metrics.held_out import added_error, mean_and_se, total_error
from shrinkage.path.grid import DEEP, LENGTH, automatic_grid
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.problem.data import Data
from shrinkage.problem.moments import Quadratic
from shrinkage.selection.criteria import Criterion, DispersionSearch, search_cost
from shrinkage.selection.fold_moments import FoldMoments
from shrinkage.selection.folds import Fold
from shrinkage.selection.predictions import linear_predictor
from shrinkage.solvers.policy import Method, choose_route

# With more candidates than the first number, a growing search ends after the second number of
# steps without a better AIC, or BIC if that decides. AIC favours larger fits than cross-validation.
_ALWAYS_SEARCHED, _PATIENCE = 30, 12
# The patience grows with the best size, as the criterion is flatter around a large one.
_OVERSHOOT = 1.25
# The lasso's path is solved this many values at a time, since the sizes wanted usually come early.
_STAGE = 25
# A gap at which the order in which features enter is reliable.
_LASSO_TOL = 1e-5
# Entries of η scored at once.
_TILE = 1 << 20
# A level's share of the rows under this is the rounding of none.
_NO_SHARE = 1e-12


def is_plain_least_squares(data: Data) -> bool:
    """Whether one Gram matrix gives every subset's fit."""
    return data.family.quadratic and data.outputs == 1 and data.bounds is None


def lasso_subsets(solver: InMemorySolver, candidates: Candidates) -> Iterator[tuple[int, ...]]:
    """Yields, for k = 0, 1, ..., the k largest groups at the first `lam` that uses k or more."""
    yield ()
    grid, size, norms = automatic_grid(solver, DEEP), 0, np.zeros(len(solver.scaling.scale))
    for stage in threads.slices(len(grid), _STAGE):
        for segment in solver.solve(grid[stage], _LASSO_TOL):
            for theta in segment.theta:
                norms[:] = 0
                norms[segment.columns] = np.abs(theta).sum(0)
                sizes = candidates.sums(norms)
                if (used := np.flatnonzero(sizes)).size > size:
                    order = used[np.argsort(-sizes[used], kind="stable")].tolist()
                    yield from (tuple(order[:k]) for k in range(size + 1, len(order) + 1))
                    size = len(order)


@dataclass(frozen=True)
class Sizes:
    """The best subset of each size. Entry k is for k groups beside the forced ones.

    Attributes:
        se: The held-out error's standard error; None without folds.
        has_signal: Whether some subset beats the smallest by the extended BIC, which noise rarely does.
        informed: How many sizes the data chose. Once forward selection has separated the classes, every
            further column fits as well as any other.
    """

    fits: list[Fit]
    scores: Array
    se: Array | None
    training_error: Array
    has_signal: bool
    informed: int


class Search:
    """One method of search, on all the rows and on each fold's training rows."""

    def __init__(self, data: Data, candidates: Candidates, method: str, folds: list[Fold] | None) -> None:
        self.data, self.candidates, self.method, self.folds = data, candidates, method, folds or []
        self.route = choose_route(data, LENGTH, len(self.folds) + 1)
        if method != "lasso" and self.route is not Method.MOMENTS:
            self.route = Method.WORKING_SET
        shared = folds and self.route is Method.MOMENTS and not data.relearnt
        self.moments = FoldMoments(data, self.folds) if shared else None
        quadratic = Quadratic.of(data, self.moments.total, lambda: data.everything) if self.moments else None
        self.whole = InMemorySolver(data, lambda: data.everything, self.route, quadratic)

    def _searcher(self, criterion: Criterion, solver: InMemorySolver) -> Searcher:
        kind = LeastSquares if is_plain_least_squares(self.data) else Likelihood
        extra = (self.candidates.widths - 1) * self.data.independent_outputs
        return kind(solver, self.candidates, extra * criterion.price / criterion.count)

    def _fits(self, searcher: Searcher, solver: InMemorySolver) -> Iterable[Fit]:
        if not len(self.candidates):
            return [searcher.fit(())]
        if self.method == "lasso":
            return map(searcher.fit, lasso_subsets(solver, self.candidates))
        return getattr(searcher, self.method)()

    def sizes(self, name: str, most: int | None) -> Sizes:
        """Searches up to `most` groups or, with None, until larger subsets stop helping."""
        whole, count = self.whole, len(self.candidates)
        criterion = Criterion.of("aic" if name == "cv" else name, whole, rescale=name == "cv")
        may_stop = most is None and self.method in ("forward", "lasso") and count > _ALWAYS_SEARCHED
        fits: list[Fit] = []
        dispersions = DispersionSearch(whole)

        def value(criterion: Criterion, fit: Fit, extended: bool) -> float:
            return criterion.value(fit.loss, fit.df) + (
                search_cost(count, len(fit.groups)) if extended else 0
            )

        def values(criterion: Criterion) -> Array:
            return np.array([value(criterion, fit, criterion.crowded) for fit in fits])

        best, searcher = 0, self._searcher(criterion, whole)
        found = self._fits(searcher, whole)

        def is_last(fit: Fit) -> bool:
            return self.method == "forward" and isinstance(searcher, Likelihood) and searcher.separates(fit)

        for k, fit in enumerate(islice(found, None if most is None else most + 1)):
            if may_stop and k and fit.df > criterion.saturated_df / 2:
                break
            fits.append(fit)
            if most is None and is_last(fit):
                break
            if may_stop and k >= best * _OVERSHOOT + _PATIENCE:
                criterion = dispersions.settle(criterion, fits, values)
                best = int(values(criterion).argmin())
                if k >= best * _OVERSHOOT + _PATIENCE:
                    break
        criterion = dispersions.settle(criterion, fits, values)
        bic = replace(criterion, name="bic")
        has_signal = bool(np.argmin([value(bic, fit, extended=True) for fit in fits]) > 0)
        informed = next((k + 1 for k, fit in enumerate(fits) if is_last(fit)), len(fits))
        unit = self.data.family.error_scale * whole.scaling.y_scale**2
        training_error = unit * np.array([fit.loss for fit in fits])
        if name != "cv":
            return Sizes(fits, values(criterion), None, training_error, has_signal, informed)
        score_fold = partial(self._held_out_errors, criterion, len(fits))
        errors = threads.each(score_fold, range(len(self.folds)), self.work)
        weights = np.array([self.data.weights[fold.test].sum() for fold in self.folds])
        return Sizes(fits, *mean_and_se(np.array(errors), weights), training_error, has_signal, informed)

    @property
    def work(self) -> float:
        """One search's cost for `threads.each`. Small ones are mostly Python, which threads slow down."""
        return np.inf if self.method == "best" and self.moments else 50.0 * self.data.matrix.entries

    def solver_for(self, fold: Fold, number: int | None = None) -> InMemorySolver:
        """The solver on a fold's training rows. `number` is its place, if it is one of `folds`."""
        data, sample = self.data, cache(partial(fold.training_sample, self.data))
        quadratic = self.moments.training(number, sample) if self.moments and number is not None else None
        return InMemorySolver(
            data.learnt_on(sample()) if data.relearnt else data, sample, self.route, quadratic
        )

    def _held_out_errors(self, criterion: Criterion, length: int, number: int) -> Array:
        data, test = self.data, self.folds[number].test
        solver = self.solver_for(self.folds[number], number)
        searcher = self._searcher(criterion, solver)
        fits = list(islice(self._fits(searcher, solver), length))
        if isinstance(searcher, Likelihood):  # The final refit does the same, so that is what is scored.
            fits = [searcher.finite(fit) for fit in fits]
        fits += fits[-1:] * (length - len(fits))  # A fold's lasso may never use as many.
        columns = np.unique(np.concatenate([fit.columns for fit in fits]))
        theta = np.zeros((length, len(data.y), len(columns)))
        for own, fit in zip(theta, fits, strict=True):
            own[:, np.searchsorted(columns, fit.columns)] = fit.theta

        def eta_of(rows: Array) -> Array:
            eta = linear_predictor(solver, solver.matrix, rows, columns, theta)
            self._average_unseen_levels(solver, rows, columns, theta, eta)
            return eta

        if data.family.rowwise:
            tiles = (test[run] for run in threads.slices(len(test), _TILE // (length * len(data.y))))
            total = sum(total_error(data, rows, eta_of(rows)) for rows in tiles)
        else:
            total = added_error(data, solver.sample.rows, test, eta_of)
        return total / data.weights[test].sum()

    def _average_unseen_levels(
        self, solver: InMemorySolver, rows: Array, columns: Array, theta: Array, eta: Array
    ) -> None:
        """Corrects η so that a level that the fold never saw has its category's mean effect."""
        scaling = solver.scaling
        for own in self.candidates.categories if self.data.fit_intercept else ():
            shares = scaling.centre[own]
            absent, no_reference = shares < _NO_SHARE, shares.sum() > 1 - _NO_SHARE
            if (absent.any() or no_reference) and (used := np.isin(columns, own)).any():
                marks = np.array([solver.matrix.column(j)[rows] for j in own])
                unseen = marks[absent].any(0) | (no_reference & ~marks.any(0))
                at = columns[used]
                centred = marks[np.searchsorted(own, at)][:, unseen] - scaling.centre[at, None]
                eta[..., unseen] -= theta[..., used] * (scaling.scale[at] * scaling.y_scale) @ centred
