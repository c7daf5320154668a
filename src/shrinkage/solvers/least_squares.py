"""The path of a penalised least-squares problem, from its Gram matrix."""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalties import Penalty
from shrinkage.solvers.quadratic import EXACT_SLACK, solver_for


def least_squares_path(G: Array, C: Array, penalty: Penalty, lams: Array, tol: float) -> Array:
    """θ, (lams, outputs, columns), for one (outputs, columns) C. The values are all zero or all positive."""
    penalty = penalty.at(lams[0])
    solver, theta = solver_for(penalty)(G, penalty), np.zeros((len(lams), *C.shape))
    if penalty.separable:
        # With an L2 term the gap is quadratic in the gradient's error.
        return solver.solve(C[None], lams, theta, max(tol * max(0.01, (1 - penalty.l1_ratio) ** 0.5), 1e-10))
    for run in threads.slices(len(lams), WIDTH):
        theta[run] = theta[run.start - 1]
        if run.start > 1 and lams[run.start - 2] > lams[run.start - 1]:
            (before, last), (far, near) = theta[run.start - 2 : run.start], lams[run.start - 2 : run.start]
            ahead = np.minimum((near - lams[run]) / (far - near), 2 * WIDTH)
            theta[run] = penalty.clip_to_kinks(last + ahead[:, None, None] * (last - before), last)
        theta[run] = solver.solve(C[None], lams[run], theta[run], max(tol / 30, EXACT_SLACK))
    return theta
