"""Least squares on categories with thousands of levels, from a sparse Gram matrix and no further pass."""

from collections.abc import Iterator

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.coded import CodedBlock
from shrinkage.design.level_hessian import LevelHessian
from shrinkage.path.segment import Segment
from shrinkage.problem.moments import Quadratic
from shrinkage.problem.objective import Problem
from shrinkage.problem.scaling import Scaling
from shrinkage.solvers.level_steps import LevelSweeps

# Coefficients that are certified at once: 1 MB.
_CERTIFIED = 1 << 17
# The error in the gradients is aimed at this share of what the gap allows.
_MARGIN = 0.5
# The worst error is taken to be at least this many times the root mean square.
_WORST_OVER_TYPICAL = 2


class SparseGramPath:
    """Solves values in turn, each from the line through the last two solutions. G is a `LevelHessian`."""

    def __init__(self, quadratic: Quadratic) -> None:
        self.quadratic, self.penalty, c = quadratic, quadratic.scaling.penalty, quadratic.c[None]
        self.columns = np.arange(len(quadratic.G))
        self.sweeps = LevelSweeps(quadratic.G, self.penalty, np.ones(len(self.columns), bool))
        self.solved = [(np.inf, self.sweeps.points(np.zeros_like(c), c)[0])]

    def solve(self, lams: Array, goal: float) -> Iterator[Segment]:
        """Solutions for positive `lams`, aiming for gaps within `goal`."""
        for run in threads.slices(len(lams), _CERTIFIED // len(self.columns)):
            theta = self.sweeps.theta(np.array([self._solve(lam, goal) for lam in lams[run]]))[:, None]
            theta[..., -1] = 0  # Centring has solved for the intercept.
            yield Segment(lams[run], self.columns, theta, *self.quadratic.certify(theta, lams[run]))

    def _solve(self, lam: float, goal: float) -> Array:
        (first_lam, first), (last_lam, point) = self.solved[0], self.solved[-1]
        if self.sweeps.gave_up:  # The caller has surer methods.
            return point
        if np.inf > first_lam > last_lam > lam:
            point = point + min((last_lam - lam) / (first_lam - last_lam), 2) * (point - first)
        for _ in range(2):  # The error allowed depends on the solution.
            enough = self._allowed_error(point, lam, goal)
            point = self.sweeps.solve(point, lam, enough)
            if enough <= 1.5 * self._allowed_error(point, lam, goal):
                break
        self.solved = [self.solved[-1], (lam, point)]
        return point

    def _allowed_error(self, point: Array, lam: float, goal: float) -> float:
        """The worst error in a gradient that leaves the gap within `goal` of the null loss, which is 1/2."""
        if self.penalty.l1_ratio < 1:
            return _WORST_OVER_TYPICAL * np.sqrt(goal * lam / point.shape[1])
        # The dual point shrinks by error/lam, which costs that share of the penalty, and its square.
        penalty = lam * self.sweeps.l1_norm(point)
        return _MARGIN * lam * goal / (penalty + np.sqrt(penalty**2 + goal)) if goal else 0.0


class LevelPath(SparseGramPath):
    """The same for rows in memory."""

    def __init__(self, problem: Problem, scaling: Scaling) -> None:
        block = problem.design.take(np.arange(problem.design.shape[1]), np.float64)
        assert isinstance(block, CodedBlock)
        weights = problem.loss.weights
        hessian, c = LevelHessian.of(block, weights), block.tdot(problem.loss.y * weights)[0]
        super().__init__(Quadratic(hessian, c, scaling, np.zeros(0)))
        self.nbytes = hessian.H.values.nbytes + hessian.H.columns.nbytes
