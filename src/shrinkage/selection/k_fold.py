"""Held-out error from a separate path for each fold, with the folds shared among threads."""

from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.metrics.held_out import mean_and_se
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import Route, choose_route
from shrinkage.problem.data import Data
from shrinkage.problem.moments import Quadratic
from shrinkage.results import HeldOut
from shrinkage.selection.fold_fit import FoldFit
from shrinkage.selection.fold_moments import FoldMoments
from shrinkage.selection.folds import Fold
from shrinkage.selection.validator import Plan, Stage, held_out_rows, rows_to_keep


def _most_at_once(data: Data, route: Route) -> int:
    """How many folds may be fitted at once within the memory budget: two at least, if their copies fit."""
    matrix, (n, p), budget = data.matrix, data.matrix.shape, data.memory_budget
    if route is not Route.WORKING_SET:
        return max(2, int(budget / (32 * min(n, p) ** 2)))
    copy = (4 * matrix.entries if matrix.dense else matrix.nbytes) * (n > p)
    least = 1 if matrix.dense and 2 * copy > 1.1 * budget else 2
    return max(least, int(budget / (copy + 400 * len(data.y) * (n + p))))


class KFold:
    """The `Validator` for rows in memory. `FoldFit` scores each fold."""

    def __init__(self, data: Data, folds: list[Fold], plan: Plan) -> None:
        route, keep = choose_route(data, plan.n_lams, len(folds) + 1), rows_to_keep(len(data.weights), plan)
        self.data, self.n_folds = data, len(folds)
        self.decomposed = data.smooth and route is not Route.WORKING_SET
        moments = FoldMoments(data, folds) if route is Route.MOMENTS and not data.relearnt else None
        quadratic = Quadratic.of(data, moments.total, lambda: data.everything) if moments else None
        self.solver = InMemorySolver(data, lambda: data.everything, route, quadratic)
        self.fits = [
            FoldFit(data, folds, number, route, moments, keep, plan.scoring) for number in range(len(folds))
        ]
        kept = np.concatenate([fit.kept for fit in self.fits])
        order, places = np.argsort(kept, kind="stable"), np.empty(len(kept), np.intp)
        self.kept, places[order] = kept[order], np.arange(len(kept))
        # Where each fold's kept rows are among them all.
        self.places = np.split(places, np.cumsum([len(fit.kept) for fit in self.fits])[:-1])
        self.weights = np.array([data.weights[fold.test].sum() for fold in folds])
        self.progress, self.fits_done, self.fits_planned = plan.progress, 0, 0

        matrix, (n, p) = data.matrix, data.matrix.shape
        one_pass = len(data.y) * (matrix.entries * (1 if matrix.dense else 10) + 10 * n)
        self.work = 20 * (p * p if moments else one_pass)
        self.most = _most_at_once(data, route)

    def stage(self, lams: Array, tol: float) -> Stage:
        solver = self.solver
        predictions = np.empty((len(self.kept), len(lams) * len(solver.blends), len(solver.data.y)))

        def score(fit: FoldFit | None) -> Any:
            result = (
                fit.score(lams, tol, predictions, self.places[fit.number])
                if fit
                else list(solver.solve(lams, tol))
            )
            self.fits_done += 1
            if self.progress:
                self.progress(self.fits_done, self.fits_planned)
            return result

        self.fits_planned += len(self.fits) + 1
        segments, *scores = threads.each(score, [None, *self.fits], self.work * len(lams), self.most)
        errors, gaps = np.array(scores).swapaxes(0, 1)
        mean, se = mean_and_se(errors, self.weights)
        return Stage(segments, mean, se, errors, gaps.max(0), predictions.transpose(1, 2, 0))

    def null_error(self) -> tuple[float, float]:
        mean, se = mean_and_se(np.array([fit.null_error for fit in self.fits]), self.weights)
        return float(mean), float(se)

    def held_out(self, predictions: Array) -> HeldOut:
        return held_out_rows(self.data, self.kept, predictions)
