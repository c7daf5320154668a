"""Least squares from the first pass alone: every path, gap and held-out error comes from the moments."""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.path.segment import Segment, join
from shrinkage.problem.moments import Moments, Quadratic
from shrinkage.solvers.least_squares import least_squares_path
from shrinkage.solvers.policy import Method
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.streaming.fold_statistics import ALL_ROWS, FoldStatistics

# A lam that holds every penalised coefficient at zero, and whose products stay finite.
HUGE_LAM = 1e100


@dataclass
class FromMoments:
    """The `FoldSolver` for a quadratic loss. `moments` has each fold's own rows."""

    folds: list[FoldStatistics]
    moments: dict[int, Moments]
    centre: Array

    @property
    def _quadratic(self) -> Quadratic:
        assert self.folds[0].quadratic
        return self.folds[0].quadratic

    def null_models(self) -> list[tuple[Array, float]]:
        theta = np.zeros((1, self.folds[0].data.outputs, len(self.centre) + 1))
        return [(theta[0], float(self._errors(fold, theta)[0])) for fold in self.folds]

    def null_gradient(self) -> Array:
        if self.folds[0].data.bounds is None:
            return np.atleast_2d(self._quadratic.null_gradient())
        return self.gradient(self.polish(HUGE_LAM).theta[0])

    def solve(self, lams: Array, tol: float) -> list[tuple[Segment, Array]]:
        work = 20 * len(lams) * len(self.centre) ** 2
        paths = threads.each(lambda fold: _path(fold, lams), self.folds, work)
        return [(path, self._errors(fold, path.theta)) for fold, path in zip(self.folds, paths, strict=True)]

    def polish(self, lam: float) -> Segment:
        return _path(self.folds[0], np.array([lam]))

    def gradient(self, theta: Array) -> Array:
        return self._quadratic.c - theta @ self._quadratic.G

    def hessian(self, theta: Array, chosen: Array, expected: bool) -> Array:
        return self._quadratic.hessian(chosen)

    def pearson(self, theta: Array) -> Array:
        explained = (theta * (self._quadratic.c + self.gradient(theta))).sum(1)
        return np.maximum(self.folds[0].y_squares - explained, 0)

    def _errors(self, fold: FoldStatistics, theta: Array) -> Array:
        if fold.held_out == ALL_ROWS:
            return np.zeros(len(theta))
        B = fold.to_predictor(theta)
        return np.maximum(self.moments[fold.held_out].squared_error(B[..., :-1], self.centre, B[..., -1]), 0)


def _path(fold: FoldStatistics, lams: Array) -> Segment:
    """The exact solutions, with their gaps."""
    quadratic, penalty = fold.quadratic, fold.scaling.penalty
    assert quadratic is not None
    G, C, columns, parts = quadratic.G, np.atleast_2d(quadratic.c), np.arange(len(quadratic.G)), []
    for run in filter(len, (lams[lams > 0], lams[lams == 0])):
        if penalty.smooth and run[-1] > 0:
            theta = RidgeSolver(G, penalty.l2).solve_each(C, run)
        else:
            theta = least_squares_path(G, C, penalty, run, 0.0)
        for at in penalty.runs(run):
            parts.append(Segment(run[at], columns, theta[at], *quadratic.certify(theta[at], run[at])))
    whole = join(parts)
    return Segment(lams, columns, whole.on(columns), whole.gaps, whole.losses, (str(Method.MOMENTS),))
