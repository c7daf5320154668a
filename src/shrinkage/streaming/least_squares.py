"""Least squares from the first pass alone: every path, gap and held-out error comes from the moments."""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.path.segment import Segment, join
from shrinkage.problem.moments import Moments
from shrinkage.solvers.least_squares import least_squares_path
from shrinkage.solvers.ridge import RidgeSolver
from shrinkage.streaming.samples import Share


@dataclass
class FromMoments:
    shares: list[Share]
    moments: dict[int, Moments]
    centre: Array

    def null_errors(self) -> Array:
        theta = np.zeros((1, 1, len(self.centre) + 1))
        return np.array([self._errors(share, theta)[0] for share in self.shares])

    def solve(self, lams: Array, tol: float) -> list[tuple[Segment, Array]]:
        """For each share, its solutions and their held-out errors. They are exact whatever `tol` is."""
        work = 20 * len(lams) * len(self.centre) ** 2
        paths = threads.each(lambda share: _path(share, lams), self.shares, work)
        return [
            (path, self._errors(share, path.theta)) for share, path in zip(self.shares, paths, strict=True)
        ]

    def polish(self, lams: Array) -> Segment:
        return _path(self.shares[0], lams)

    def _errors(self, share: Share, theta: Array) -> Array:
        if share.held_out < 0:
            return np.zeros(len(theta))
        B = share.to_blocks(theta[:, 0]) * share.scaling.y_scale
        level = B[:, -1] + share.scaling.y_centre
        return np.maximum(self.moments[share.held_out].squared_error(B[:, :-1], self.centre, level), 0)


def _path(share: Share, lams: Array) -> Segment:
    quadratic, penalty = share.quadratic, share.scaling.penalty
    assert quadratic is not None
    G, C, columns, parts = quadratic.G, quadratic.c[None], np.arange(len(quadratic.c)), []
    for run in filter(len, (lams[lams > 0], lams[lams == 0])):
        if penalty.smooth and run[-1] > 0:
            theta = RidgeSolver(G, penalty.l2).solve_each(C, run)
        else:
            theta = least_squares_path(G, C, penalty, run, 0.0)
        for at in penalty.runs(run):
            parts.append(Segment(run[at], columns, theta[at], *quadratic.certify(theta[at], run[at])))
    whole = join(parts)
    return Segment(lams, columns, whole.on(columns), whole.gaps, whole.losses)
