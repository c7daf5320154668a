"""The duality gap: a proof, in float64 and over all columns, of how near θ is to the optimum.

For any u whose product with the free columns is zero,

    optimum ≥ Σ w·dual(y, u) − penalty*(Zᵀ(w·u)).

We take the residual, remove the free columns' Newton step from it, and for the lasso scale it
until no gradient exceeds its penalty. u = 0 gives the bound 0, which is used if it is better.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.design.base import Block
from shrinkage.kernels import rowwise
from shrinkage.problem.loss import Evaluation
from shrinkage.problem.objective import Problem, hessian

# Beyond this many free coefficients their Hessian is not formed, and only the bound 0 is known.
MOST_FREE = 5000
# A Cholesky factor with no smaller diagonal than this is far from singular.
_SOUND_PIVOT = 1e-3


@dataclass(frozen=True)
class Certificate:
    """For each problem: the gap and the loss, over the null loss, and minus the loss's gradient."""

    gaps: Array
    losses: Array
    gradient: Array


def solve_semidefinite(H: Array, g: Array) -> Array:
    """A solution x of x·H = g, for each row of g. It has no part along what H cannot resolve."""
    size = np.sqrt(np.where(H.diagonal() > 0, H.diagonal(), np.inf))
    H = H / size / size[:, None]
    with suppress(np.linalg.LinAlgError):
        factor = threads.interruptible(lambda: np.linalg.cholesky(H + np.diag(np.isinf(size))), len(H) ** 3)
        if factor.diagonal().min() > _SOUND_PIVOT:
            rows = (g / size).reshape(-1, len(H))
            return cho_solve((factor.T, False), rows.T, check_finite=False).T.reshape(g.shape) / size
    values, vectors = threads.interruptible(lambda: np.linalg.eigh(H), 10 * len(H) ** 3)
    inverse = 1 / np.where(values > 1e-15 * values[-1] * np.sqrt(len(H)), values, np.inf)
    return ((g / size) @ vectors * inverse) @ vectors.T / size


def _project(problem: Problem, free: Array, found: Evaluation) -> Array | float:
    """Takes one Newton step in the free columns out of the residual."""
    u, curvature = found.residual, found.curvature
    count, outputs, n = u.shape
    if curvature.shares is None and not free[:-1].any():
        step = problem.intercept * found.residual_sum / found.curvature_sum
        for k in range(outputs if curvature.separable else 0):
            rowwise.add(u[:, k], -step[:, k], curvature.diagonal[:, k])
    elif curvature.shares is not None and not free[:-1].any():
        if problem.intercept:
            H = -(curvature.shares * curvature.weights) @ curvature.shares.swapaxes(1, 2)
            H[:, np.arange(outputs), np.arange(outputs)] = found.curvature_sum
            step = np.array([solve_semidefinite(*pair) for pair in zip(H, found.residual_sum, strict=True)])
            return problem.loss.remove(found, np.repeat(step[..., None], n, 2))
    elif np.count_nonzero(free) * outputs <= MOST_FREE:
        block = problem.design.take(np.flatnonzero(free), np.float64)
        step, chosen = block.tdot(u), np.ones((outputs, block.shape[1]), bool)
        for group in threads.slices(count, count if problem.loss.family.quadratic else 1):
            H = hessian(block, curvature.of(group.start), chosen, np.arange(n))
            step[group] = solve_semidefinite(H, step[group].reshape(-1, len(H))).reshape(step[group].shape)
        return problem.loss.remove(found, block.dot(step))
    return 0.0


def certify(
    problem: Problem, columns: Array, theta: Array, lams: Array, block: Block | None = None
) -> Certificate:
    """`block` is those columns, if the caller has them at hand."""
    block = block if block and block.dtype == np.float64 else None
    free = problem.penalty.unheld(lams.max(), theta, columns)
    found = problem.loss.evaluate(block.dot(theta) if block else problem.design.dot(theta, columns))
    spent = _project(problem, free, found)
    gradient = (block if block and block.shape == problem.design.shape else problem.design).tdot(
        found.residual
    )
    shrink, conjugate = problem.penalty.dual(gradient, lams, free)
    bound = np.fmax(problem.loss.dual(found, shrink, spent) - conjugate, 0)
    bound *= np.count_nonzero(free) * theta.shape[1] <= MOST_FREE
    primal = found.value + problem.penalty.take(columns).value(theta, lams)
    return Certificate(
        np.maximum(primal - bound, 0) / problem.null_loss, found.value / problem.null_loss, gradient
    )
