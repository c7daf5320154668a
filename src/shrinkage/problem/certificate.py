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
from shrinkage.design.interfaces import ColumnBlock
from shrinkage.kernels import rowwise
from shrinkage.kernels.lanes import WIDTH
from shrinkage.problem.loss import Evaluation, total
from shrinkage.problem.objective import Problem, hessian

# Beyond this many free coefficients their Hessian is not formed, and only the bound 0 is known.
MOST_FREE = 5000
# A Cholesky factor with no smaller diagonal than this is far from singular.
_SOUND_PIVOT = 1e-3
# Bytes of η in a run of rows, and of residuals and curvatures kept between the passes over the runs.
_CACHED, _KEPT = 1 << 20, 6e7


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
    count, outputs, n = found.residual.shape
    if np.count_nonzero(free) * outputs > MOST_FREE:
        return 0.0
    block = problem.design.take(np.flatnonzero(free), np.float64)
    step, active = block.tdot(found.residual), np.ones((outputs, block.shape[1]), bool)
    for group in threads.slices(count, count if problem.loss.family.quadratic else 1):
        H = hessian(block, found.curvature.of(group.start), active, np.arange(n))
        step[group] = solve_semidefinite(H, step[group].reshape(-1, len(H))).reshape(step[group].shape)
    return problem.loss.remove(found, block.dot(step))


def intercept_sums(found: Evaluation) -> tuple[Array, Array, Array]:
    """The loss, and minus its gradient and its Hessian in the intercepts; of separate ones, the diagonal."""
    shares, H = found.curvature.shares, found.curvature_sum
    if shares is not None:
        H, outputs = -(shares * found.curvature.weights) @ shares.swapaxes(1, 2), np.arange(shares.shape[1])
        H[:, outputs, outputs] = found.curvature_sum
    return found.value, found.residual_sum, H


def _remove_intercept_step(found: Evaluation, step: Array) -> None:
    u, curvature = found.residual, found.curvature
    if curvature.shares is not None:
        change = step[..., None] - step[:, None] @ curvature.shares
        change *= curvature.shares
        u -= np.multiply(change, curvature.weights, out=change)
    elif curvature.separable:
        for k in range(u.shape[1]):
            rowwise.add(u[:, k], -step[:, k], curvature.diagonal[:, k])


class _Rows:
    """A run of rows, with its residual. One that is not kept is made again whenever it is wanted."""

    def __init__(
        self, problem: Problem, columns: Array, theta: Array, block: ColumnBlock | None, kept: bool
    ) -> None:
        self.problem, self.columns, self.theta, self.block, self.kept = problem, columns, theta, block, kept
        self._found: Evaluation | None = None
        self._step: Array | None = None

    def found(self) -> Evaluation:
        if self._found is not None:
            return self._found
        eta = self.block.dot(self.theta) if self.block else self.problem.design.dot(self.theta, self.columns)
        found = self.problem.loss.for_certificate(eta)
        if self._step is not None:
            _remove_intercept_step(found, self._step)
        self._found = found if self.kept else None
        return found

    def gradient(self, intercept_step: Array | None) -> Array:
        """Minus the loss's gradient, once the intercepts' step is out of the residual."""
        self._step, design = intercept_step, self.problem.design
        if self._found is not None and intercept_step is not None:
            _remove_intercept_step(self._found, intercept_step)
        columns = self.block if self.block and self.block.shape == design.shape else design
        return columns.tdot(self.found().residual)


def _runs(
    problem: Problem, columns: Array, theta: Array, block: ColumnBlock | None, split: bool
) -> list[_Rows]:
    """Splits the rows so that η stays in the cache, unless that costs too many sums of gradients."""
    (n, m), (count, outputs, _) = problem.design.shape, theta.shape
    per_row = 8 * outputs * (count if count == 1 or outputs > 1 else max(count, WIDTH))
    length = max(_CACHED // per_row, 8 * m)
    if not (split and problem.loss.family.rowwise and n > 2 * length):
        return [_Rows(problem, columns, theta, block if block and block.dtype == np.float64 else None, True)]
    return [
        _Rows(part, columns, theta, None, 2 * per_row * run.stop <= _KEPT)
        for run, part in problem.in_runs(length)
    ]


def _intercept_step(runs: list[_Rows], wanted: bool) -> tuple[Array, Array | None]:
    """The loss, and if it is `wanted` the Newton step in the intercepts alone."""
    sums = threads.each(lambda run: intercept_sums(run.found()), runs)
    loss, g, H = map(total, zip(*sums, strict=True))
    if not wanted:
        return loss, None
    return loss, g / H if H.ndim == 2 else np.array(list(map(solve_semidefinite, H, g)))


def certify(
    problem: Problem, columns: Array, theta: Array, lams: Array, block: ColumnBlock | None = None
) -> Certificate:
    """Computes the gap of each θ on `columns`. `block` is those columns, if the caller has them."""
    free, spent, step = problem.penalty.unpenalised(lams.max(), theta, columns), np.zeros(1), None
    free_features = bool(free[:-1].any())
    runs = _runs(problem, columns, theta, block, split=not free_features)
    if free_features:
        found = runs[0].found()
        loss, spent = found.value, spent + _project(problem, free, found)
    else:
        loss, step = _intercept_step(runs, problem.intercept)
    gradient = total(threads.each(lambda run: run.gradient(step), runs))
    shrink, conjugate = problem.penalty.dual(gradient, lams, free)
    dual = total(threads.each(lambda run: run.problem.loss.dual(run.found(), shrink, spent), runs))
    saturated = problem.loss.saturated * (len(runs) > 1)  # A whole problem's loss already allows for it.
    projected = np.count_nonzero(free) * theta.shape[1] <= MOST_FREE
    bound = np.fmax(dual - saturated - conjugate, 0) * projected
    primal = loss - saturated + problem.penalty.take(columns).value(theta, lams)
    gaps = np.maximum(primal - bound, 0) / problem.null_loss
    return Certificate(gaps, (loss - saturated) / problem.null_loss, gradient)
