"""The duality gap: a proof, in float64 and over all columns, of how near θ is to the optimum.

For any u whose product with the free columns is zero,

    optimum ≥ Σ w·dual(y, u) − penalty*(Zᵀ(w·u)).

We take the residual, remove the free columns' Newton step from it, and for the lasso scale it
until no gradient exceeds its penalty. u = 0 gives the bound 0, which is used if it is better.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage import threads
from shrinkage.arrays import Array
from shrinkage.families import Curvature
from shrinkage.problem.objective import Problem, hessian, total

# Beyond this many free coefficients their Hessian is not formed, and only the bound 0 is known.
MOST_FREE = 5000
# Entries of η in a tile, so that the family's temporaries stay in the cache.
_TILE = 1 << 16


@dataclass(frozen=True)
class Certificate:
    """For each problem: the gap and the loss, over the null loss, and minus the loss's gradient."""

    gaps: Array
    losses: Array
    gradient: Array


def solve_semidefinite(H: Array, g: Array) -> Array:
    """A solution x of x·H = g, for each row of g. It has no part along what H cannot resolve."""
    size = np.sqrt(np.maximum(H.diagonal(), 1e-300))
    values, vectors = threads.interruptible(
        lambda: np.linalg.eigh(H / size / size[:, None]), 10 * len(H) ** 3
    )
    inverse = 1 / np.where(values > 1e-15 * values[-1] * np.sqrt(len(H)), values, np.inf)
    return ((g / size) @ vectors * inverse) @ vectors.T / size


def free_step(problem: Problem, free: Array, residual: Array, curvature: Curvature) -> Array:
    """The change in η from one Newton step in the free columns."""
    weights, (count, outputs, n) = problem.loss.weights, residual.shape
    block = problem.design.take(np.flatnonzero(free), np.float64)
    gradient = block.tdot(residual * weights).reshape(count, -1)
    chosen, rows = np.ones((outputs, block.shape[1]), bool), np.arange(n)
    groups = [slice(None)] if problem.loss.family.quadratic else threads.slices(count, 1)
    for group in groups:
        H = hessian(block, curvature.of(group.start or 0), chosen, rows)
        gradient[group] = solve_semidefinite(H, gradient[group])
    return block.dot(gradient.reshape(count, outputs, -1))


def certify(problem: Problem, columns: Array, theta: Array, lams: Array) -> Certificate:
    loss, (count, outputs, _) = problem.loss, theta.shape
    free = problem.penalty.negligible(lams.max())
    tiles = threads.slices(problem.design.shape[0], _TILE // (count * outputs) + 1)
    work = 200 * count * outputs * problem.design.shape[0]

    # One array holds η, then the residual, then the dual point.
    u = problem.design.dot(theta, columns)
    only_intercept = outputs == 1 and not free[:-1].any()

    def curvature(tile: slice) -> Curvature:
        return loss.family.curvature(loss.y[:, tile] - u[..., tile], loss.weights[tile])

    def residuals(tile: slice) -> Array:
        value, u[..., tile] = loss.evaluate(u[..., tile], tile)
        return np.stack([value, u[:, 0, tile] @ loss.weights[tile], curvature(tile).diagonal[:, 0].sum(1)])

    losses, residual_sums, curvature_sums = total(threads.each(residuals, tiles, work))
    projectable = free.sum() * outputs <= MOST_FREE
    if only_intercept or not projectable:
        step = np.broadcast_to((problem.intercept * residual_sums / curvature_sums)[:, None, None], u.shape)
    else:
        step = free_step(problem, free, u, curvature(slice(None)))

    def project(tile: slice) -> None:
        change = curvature(tile).times(step[..., tile])
        u[..., tile] *= loss.weights[tile]
        u[..., tile] -= change

    threads.each(project, tiles, work / 4)
    gradient = problem.design.tdot(u)
    shrink, conjugate = problem.penalty.dual(gradient, lams, free)

    def dual(tile: slice) -> Array:
        return loss.dual(u[..., tile] * (shrink[:, None, None] / loss.weights[tile]), tile)

    bound = np.fmax(total(threads.each(dual, tiles, work)) - conjugate, 0) * projectable
    primal = losses + problem.penalty.take(columns).value(theta, lams)
    return Certificate(
        np.maximum(primal - bound, 0) / problem.null_loss, losses / problem.null_loss, gradient
    )
