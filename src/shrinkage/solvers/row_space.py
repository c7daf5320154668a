"""Wide data under a pure L2 penalty: the same problem in as many columns as there are rows.

The optimum has θ = D⁻¹Zᵀα, D = diag(l2). With CCᵀ = Z·D⁻¹·Zᵀ and φ = Cᵀα, the predictor is Cφ
and the penalty lam·‖φ‖²/2, whatever the family. Free columns stay as they are.
"""

from contextlib import suppress

import numpy as np
from scipy.linalg import solve_triangular

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.dense import DenseMatrix
from shrinkage.penalties import Penalty
from shrinkage.problem.objective import Problem


class RowSpace:
    def __init__(self, problem: Problem) -> None:
        self.problem, penalty = problem, problem.penalty
        self.free = np.flatnonzero(penalty.free)
        self.inverse_l2 = 1 / np.where(penalty.free, np.inf, penalty.l2)
        kernel = problem.design.row_gram(self.inverse_l2)
        n = len(kernel)
        # Centring, or a repeated row, makes the kernel singular: add the least that covers its rounding.
        for jitter in np.sqrt(n) * (kernel.diagonal().max() + 1e-100) * 100.0 ** np.arange(-7, 1):
            kernel.flat[:: n + 1] += jitter
            with suppress(np.linalg.LinAlgError):
                self.factor = threads.interruptible(lambda: np.linalg.cholesky(kernel), n**3 / 3)
                break
        # Above this the jitter is a millionth of the penalty, so the two problems have one gap.
        self.least_lam = 1e6 * jitter * problem.loss.weights.max() * penalty.unit

        free = problem.design.take(self.free, np.float64).rows(np.arange(n))[:, :-1]
        self.columns = np.hstack([self.factor, free])
        centre = problem.loss.weights @ self.columns * problem.intercept
        self.centre = np.append(centre, -1)
        size = np.sqrt(problem.loss.weights @ (self.columns - centre) ** 2)
        self.scale = np.append(1 / np.where(size > 0, size, 1), problem.intercept)
        l2 = np.where(np.arange(len(self.scale)) < n, self.scale**2, 0)
        design = DenseMatrix(self.columns).design(np.arange(n), self.centre, self.scale)
        self.reduced = Problem(
            design, problem.loss, Penalty(0 * l2, l2, 0.0, penalty.unit), problem.intercept
        )

    def expand(self, reduced: Array) -> Array:
        """θ over all columns, from the reduced problem's."""
        n, raw = len(self.factor), reduced * self.scale
        alpha = solve_triangular(self.factor, raw[..., :n].reshape(-1, n).T, trans="T", lower=True)
        theta = self.problem.design.tdot(np.ascontiguousarray(alpha.T).reshape(*reduced.shape[:-1], n))
        theta *= self.inverse_l2
        theta[..., self.free[:-1]], theta[..., -1] = raw[..., n:-1], -(raw @ self.centre)
        return theta
