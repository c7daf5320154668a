"""Held-out error from a separate path for each fold, with the folds shared among threads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.path.in_memory import InMemorySolver
from shrinkage.path.route import Route, choose_route
from shrinkage.problem.data import Data
from shrinkage.problem.moments import Quadratic
from shrinkage.selection.fold_moments import FoldMoments
from shrinkage.selection.folds import Fold
from shrinkage.selection.held_out import FoldRun
from shrinkage.selection.scoring import Scoring
from shrinkage.selection.validator import Stage, mean_and_se


def _most_at_once(data: Data, route: Route) -> int:
    """As many fits as the memory budget holds; two at least, if their copies of X fit."""
    matrix, (n, p), budget = data.matrix, data.matrix.shape, data.memory_budget
    if route is not Route.WORKING_SET:
        return max(2, int(budget / (32 * min(n, p) ** 2)))
    copy = (4 * matrix.entries if matrix.dense else matrix.nbytes) * (n > p)
    least = 1 if matrix.dense and 2 * copy > 1.1 * budget else 2
    return max(least, int(budget / (copy + 400 * len(data.y) * (n + p))))


class Folds:
    def __init__(
        self,
        data: Data,
        folds: list[Fold],
        lams: int,
        keep: Array,
        progress: Callable[[int, int], None] | None,
        scoring: Scoring | None = None,
    ) -> None:
        route = choose_route(data, lams, len(folds) + 1)
        moments = FoldMoments(data, folds) if route is Route.MOMENTS and not data.relearnt else None
        quadratic = Quadratic.of(data, moments.total, lambda: data.everything) if moments else None
        self.whole = InMemorySolver(data, lambda: data.everything, route, quadratic)
        self.runs = [
            FoldRun(data, folds, number, route, moments, keep, scoring) for number in range(len(folds))
        ]
        kept = np.concatenate([run.kept for run in self.runs])
        order, places = np.argsort(kept, kind="stable"), np.empty(len(kept), np.intp)
        self.kept, places[order] = kept[order], np.arange(len(kept))
        # Where each fold's kept rows are among them all.
        self.places = np.split(places, np.cumsum([len(run.kept) for run in self.runs])[:-1])
        self.weights = np.array([data.weights[fold.test].sum() for fold in folds])
        self.progress, self.fits_done, self.fits_planned = progress, 0, 0

        matrix, (n, p) = data.matrix, data.matrix.shape
        one_pass = len(data.y) * (matrix.entries * (1 if matrix.dense else 10) + 10 * n)
        self.work = 20 * (p * p if moments else one_pass)
        self.most = _most_at_once(data, route)

    def stage(self, lams: Array, tol: float) -> Stage:
        whole = self.whole
        predictions = np.empty((len(self.kept), len(lams) * len(whole.blends), len(whole.data.y)))

        def fit(run: FoldRun | None) -> Any:
            result = (
                run.score(lams, tol, predictions, self.places[run.number])
                if run
                else list(whole.solve(lams, tol))
            )
            self.fits_done += 1
            if self.progress:
                self.progress(self.fits_done, self.fits_planned)
            return result

        self.fits_planned += len(self.runs) + 1
        segments, *scores = threads.each(fit, [None, *self.runs], self.work * len(lams), self.most)
        errors, gaps = np.array(scores).swapaxes(0, 1)
        mean, se = mean_and_se(errors, self.weights)
        return Stage(segments, mean, se, errors, gaps.max(0), predictions.transpose(1, 2, 0))

    def null_error(self) -> tuple[float, float]:
        mean, se = mean_and_se(np.array([run.null_error for run in self.runs]), self.weights)
        return float(mean), float(se)
