"""The path of a least-squares problem with a penalty that has kinks or walls, from its Gram matrix."""

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.kernels.lanes import WIDTH
from shrinkage.penalties import BoundedPenalty, GroupPenalty, Penalty
from shrinkage.problem.certificate import solve_semidefinite
from shrinkage.solvers.active_set import ActiveSet
from shrinkage.solvers.group_descent import GroupDescent


def least_squares_path(G: Array, C: Array, penalty: Penalty, lams: Array, tol: float) -> Array:
    """θ, (lams, outputs, columns), for one (outputs, columns) C. The values are all zero or all positive."""
    if (lams[0] == 0 or penalty.free.all()) and not isinstance(penalty, BoundedPenalty):
        return np.tile(solve_semidefinite(G, C), (len(lams), 1, 1))
    if not (isinstance(penalty, GroupPenalty) and lams[-1] > 0):
        solvers = (ActiveSet(G, penalty.l1 * (lams[0] > 0), penalty.l2, 0 * c, penalty.box) for c in C)
        # With an L2 term the gap is quadratic in the gradient's error.
        slack = max(tol * max(0.01, np.sqrt(1 - penalty.l1_ratio)), 1e-10)
        return np.stack(
            [solver.solve(c[None], lams, lams, slack) for solver, c in zip(solvers, C, strict=True)], 1
        )
    solver, theta = GroupDescent(G, penalty), np.zeros((len(lams), *C.shape))
    for run in threads.slices(len(lams), WIDTH):
        theta[run] = theta[run.start - 1]
        if run.start > 1 and lams[run.start - 2] > lams[run.start - 1]:
            (before, last), (far, near) = theta[run.start - 2 : run.start], lams[run.start - 2 : run.start]
            ahead = np.minimum((near - lams[run]) / (far - near), 2 * WIDTH)
            theta[run] = penalty.clip_to_kinks(last + ahead[:, None, None] * (last - before), last)
        theta[run] = solver.solve(C, lams[run], lams[run], theta[run], max(tol / 30, 1e-11))
    return theta
