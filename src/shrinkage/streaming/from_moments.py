"""Least squares from the first pass alone: every path, gap and held-out error comes from the moments."""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.path.levels import SparseGramPath
from shrinkage.path.segment import Segment, join
from shrinkage.problem.moments import Moments, Quadratic
from shrinkage.solvers.gap_estimate import target_gap
from shrinkage.solvers.least_squares import least_squares_path
from shrinkage.solvers.level_steps import minimise_by_levels
from shrinkage.solvers.policy import Method
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.streaming.fold_statistics import ALL_ROWS, FoldStatistics

# A lam that holds every penalised coefficient at zero, and whose products stay finite.
HUGE_LAM = 1e100
# A gap below this is rounding.
_ROUNDING = 1e-11
# Further rounds of sweeps for a value that its path left short.
_MOST_TRIES = 20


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
        paths = threads.each(lambda fold: _path(fold, lams, tol), self.folds, work)
        return [(path, self._errors(fold, path.theta)) for fold, path in zip(self.folds, paths, strict=True)]

    def polish(self, lam: float) -> Segment:
        return _path(self.folds[0], np.array([lam]), 0.0)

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


def _path(fold: FoldStatistics, lams: Array, tol: float) -> Segment:
    """The solutions with their gaps: exact, or from a sparse Gram matrix within `tol`."""
    quadratic, penalty = fold.quadratic, fold.scaling.penalty
    assert quadratic is not None
    if fold.is_sparse:
        return _by_sweeps(quadratic, lams, target_gap(penalty, tol))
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


def _by_sweeps(quadratic: Quadratic, lams: Array, goal: float) -> Segment:
    G, penalty = quadratic.G, quadratic.scaling.penalty
    path = join(list(SparseGramPath(quadratic).solve(lams, goal)))
    columns = np.arange(len(G))
    theta, gaps, losses = path.on(columns), path.gaps, path.losses
    for i in np.flatnonzero(~(gaps <= max(goal, _ROUNDING))):
        one = slice(i, i + 1)
        for _ in range(_MOST_TRIES):
            start = theta[one, 0]
            theta[one, 0] = minimise_by_levels(G, penalty, lams[one], start, quadratic.c - start @ G, 0.0)
            theta[i, 0, -1], before = 0, gaps[i]
            gaps[one], losses[one] = quadratic.certify(theta[one], lams[one])
            if not max(goal, _ROUNDING) < gaps[i] < before:
                break
    return Segment(lams, columns, theta, gaps, losses, (str(Method.LEVELS),))
