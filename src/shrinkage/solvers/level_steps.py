"""Coordinate descent on a sparse Hessian, for categories with thousands of levels.

A sweep reads each pair of levels that occurs, however many rows have it.
"""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.coded import CodedBlock
from shrinkage.design.level_hessian import LevelHessian
from shrinkage.kernels import level_sweep as kernel
from shrinkage.penalties import Penalty
from shrinkage.solvers.policy import MOST_GRAM
from shrinkage.solvers.quadratic import minimise_quadratic
from shrinkage.solvers.steps import Stepper, Subproblem

# Sweeps for one value, and entries read between two looks for Ctrl-C.
_MOST_SWEEPS, _PAUSE = 1000, 2e8
# Steps on a Hessian that several values share.
_STALE_AFTER = 3
# The relative error of a gradient that is only rounding.
_ROUNDING = 2e-14


class LevelSweeps:
    """Minimises a quadratic with this Hessian, plus an elastic net in a box.

    It works on points: the pair of θ and minus the quadratic's gradient there, in the Hessian's own columns.
    """

    def __init__(self, hessian: LevelHessian, penalty: Penalty, may_move: Array) -> None:
        at, scale = hessian.positions, hessian.scale
        self.hessian, self.box, self.gave_up = hessian, penalty.box, False
        vectors = self.vectors = np.empty((kernel.VECTORS, len(at)))
        l1, l2 = penalty.l1[at], penalty.l2[at]
        vectors[kernel.DIAGONAL], vectors[kernel.L1], vectors[kernel.L2] = (
            hessian.diagonal,
            l1 / scale,
            l2 / scale**2,
        )
        for row, bound in zip((kernel.LOWER, kernel.UPPER), penalty.box, strict=True):
            vectors[row] = np.where(may_move[at], bound[at] * scale, 0)
        vectors[[kernel.LOWER, kernel.UPPER], -1] = (
            np.array([-np.inf, np.inf]) if hessian.has_intercept else 0
        )
        # In these units the lasso's gap is linear in the errors; any other is half their squares over lam.
        weights = l1 if penalty.l1_ratio == 1 else np.sqrt(l2)
        least = weights[weights > 0].min(initial=np.inf)
        vectors[kernel.INVERSE_WEIGHT] = scale / np.maximum(weights, least if least < np.inf else 1)

    def points(self, theta: Array, gradient: Array) -> Array:
        """(problems, 2, size), from θ and gradients in the block's columns."""
        hessian = self.hessian
        own = gradient.take(hessian.positions, 1)
        return np.stack([hessian.own(theta), (own + own[:, -1:] * hessian.shift) / hessian.scale], 1)

    def theta(self, points: Array) -> Array:
        """θ in the block's columns."""
        hessian, theta = self.hessian, np.zeros((len(points), len(self.hessian)))
        own = points[:, 0] / hessian.scale
        own[:, -1] += own @ hessian.shift
        theta[:, hessian.positions] = own
        return theta.clip(*self.box, out=theta)

    def l1_norm(self, point: Array) -> float:
        return float(np.abs(point[0]) @ self.vectors[kernel.L1])

    def error(self, point: Array, lam: float) -> float:
        """The worst error in the conditions for an optimum."""
        self.vectors[:2] = point
        return kernel.worst_error(self.vectors, lam)

    def solve(self, point: Array, lam: float, enough: float) -> Array:
        """From this point to one whose `error` is within `enough`, unless it `gave_up`."""
        hessian, self.vectors[:2] = self.hessian, point
        terms = np.abs(point[0]) * hessian.diagonal + np.abs(point[1])
        enough = max(enough, _ROUNDING * (terms * self.vectors[kernel.INVERSE_WEIGHT]).max())
        most = min(int(_PAUSE / len(hessian.H.values)) + 2, _MOST_SWEEPS)
        for _ in range(0, _MOST_SWEEPS, most):
            threads.checkpoint()
            if kernel.sweep(hessian.H, hessian.parents, self.vectors, lam, enough, most) < most:
                break
        else:
            self.gave_up = True
        return self.vectors[:2].copy()


def minimise_by_levels(
    hessian: LevelHessian, penalty: Penalty, lams: Array, theta: Array, gradient: Array, reduction: float
) -> Array:
    """From each θ, (problems, columns), to one whose gradient's error is `reduction` times as large.

    Where sweeps crawl, a Hessian that is small enough is written out and solved exactly.
    """
    sweeps = LevelSweeps(hessian, penalty, np.ones(len(hessian), bool))
    points = sweeps.points(theta, gradient)
    for point, lam in zip(points, lams, strict=True):
        point[:] = sweeps.solve(point, lam, reduction * sweeps.error(point, lam))
        if sweeps.gave_up and len(hessian) <= MOST_GRAM:
            H = hessian[np.arange(len(hessian))]
            start = sweeps.theta(points)[:, None]
            return minimise_quadratic(H, (gradient + theta @ H)[:, None], penalty, lams, start)[:, 0]
    return sweeps.theta(points)


class LevelSteps(Stepper):
    """Newton steps from one sparse Hessian, which neighbouring values share."""

    def __init__(self, sub: Subproblem, careful: bool) -> None:
        self.sub, self.steps = sub, 0

    def step(self, lanes: Array, theta: Array, gradient: Array, reduction: Array) -> Array:
        sub = self.sub
        assert isinstance(sub.block, CodedBlock)
        stale = not sub.loss.family.quadratic and (len(sub.lams) == 1 or self.steps % _STALE_AFTER == 0)
        if stale or not self.steps:
            curvature = sub.curvature(theta[None, len(lanes) // 2]).diagonal[0, 0]
            self.sweeps = LevelSweeps(LevelHessian.of(sub.block, curvature), sub.penalty, sub.working_set[0])
        sweeps = self.sweeps
        points, change, earlier = sweeps.points(theta[:, 0], gradient[:, 0]), 0.0, 0.0
        for point, lam, share in zip(points, sub.lams[lanes], sub.attainable(reduction), strict=True):
            # The first guesses miss by steadily more along a window.
            start = point if self.steps else point + 2 * change - earlier
            solved = sweeps.solve(start, lam, share * sweeps.error(point, lam))
            change, earlier, point[:] = solved - point, change, solved
        self.steps, self.gave_up = self.steps + 1, sweeps.gave_up
        return sweeps.theta(points)[:, None]
