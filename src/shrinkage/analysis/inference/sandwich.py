"""Robust and clustered covariances, and the bias of a likelihood's maximum.

In coordinates where the Hessian is I, a cluster g has the score s_g and the Hessian H_g = B_gᵀB_g. The
covariance is Σ u_g·u_gᵀ for u_g = (I − H_g)^(−power)·s_g, which makes up for the cluster's pull on its own
residuals. A power of 1/2 is Bell and McCaffrey's CR2, or HC2 for single rows, and 1 is the jackknife.

With A_g the part of H_g along q orthonormal contrasts, that estimate has about
q(q + 1)/Σ (tr(A_g²) + tr(A_g)²) degrees of freedom: those of a Wishart matrix with its variance.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkage import threads
from shrinkage.analysis.inference.regression import Regression
from shrinkage.arrays import Array
from shrinkage.problem.cox_loss import CoxCurvature
from shrinkage.problem.objective import hessian

UNBIASED, JACKKNIFE = 0.5, 1.0
# A cluster with more than this leverage along a direction is all that determines it, and has no residual.
_ALONE = 1 - 1e-8
# Entries of B that are held at once.
_TILE = 1 << 21
# The step of the finite difference, in units where the Hessian is I.
_STEP = 1e-5

# From rows to their scores, (rows, rank), and their B, (rows, outputs, rank).
Derivatives = Callable[[Array], tuple[Array, Array]]


class Spread(NamedTuple):
    """The covariance of some estimates, with the degrees of freedom of each and of their joint test."""

    covariance: Array
    df: Array
    joint_df: float


def robust_spreads(
    fit: Regression, contrasts: list[Array], clusters: Array | None, power: float
) -> list[Spread]:
    """The spread of each set of contrasts, given as rows over the coefficients that `fit.chosen` marks."""
    root = fit.information.free_root
    whitened = [own @ root for own in contrasts]
    units = [own / np.maximum(np.linalg.norm(own, axis=1, keepdims=True), 1e-300) for own in whitened]
    bases = [np.linalg.qr(own.T)[0] for own in whitened]
    covariances = [np.zeros((len(own), len(own))) for own in whitened]
    single, joint = [np.zeros(len(own)) for own in whitened], np.zeros(len(whitened))
    derivatives = _derivatives(fit)
    for members in _batches(clusters, fit.solver.n_rows, root.shape[1] * len(fit.theta)):
        threads.checkpoint()
        scores, B = derivatives(members.ravel())
        B = B.reshape(len(members), -1, B.shape[2])
        B = np.asarray(np.linalg.qr(B, "r")) if B.shape[1] > B.shape[2] else B
        adjusted = _adjusted(scores.reshape(*members.shape, -1).sum(1), B, power)
        flat = B.reshape(-1, B.shape[2])
        for k, own in enumerate(whitened):
            influence = adjusted @ own.T
            covariances[k] += influence.T @ influence
            shares = np.square(flat @ units[k].T).reshape(*B.shape[:2], -1).sum(1)
            single[k] += np.square(shares).sum(0)
            joint[k] += _wishart_variance((flat @ bases[k]).reshape(*B.shape[:2], -1))
    most = fit.solver.n_rows - root.shape[1] if clusters is None else int(clusters.max())
    return [
        Spread(V, np.minimum(1 / np.maximum(own, 1e-300), most), min(len(V) * (len(V) + 1) / both, most))
        for V, own, both in zip(covariances, single, np.maximum(joint, 1e-300), strict=True)
    ]


def _wishart_variance(roots: Array) -> float:
    """Σ tr(A_g²) + tr(A_g)², for A_g = rootsᵀ·roots."""
    tall = roots if roots.shape[1] > roots.shape[2] else roots.mT
    return float(np.square(tall.mT @ tall).sum() + np.square(np.square(roots).sum((1, 2))).sum())


def _batches(clusters: Array | None, n_rows: int, width: int) -> Iterator[Array]:
    """The rows of clusters of one size, as (clusters, size), a few clusters at a time."""
    if clusters is None:
        by_size = [np.arange(n_rows)[:, None]]
    else:
        order, sizes = np.argsort(clusters, kind="stable"), np.bincount(clusters)
        starts = np.cumsum(sizes) - sizes
        by_size = [order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]
    for members in by_size:
        for run in threads.slices(len(members), max(1, _TILE // (members.shape[1] * width))):
            yield members[run]


def _adjusted(scores: Array, B: Array, power: float) -> Array:
    """(I − BᵀB)^(−power)·s for each cluster, from the eigenvalues of the smaller B·Bᵀ."""
    gram = B @ B.mT
    leverage, vectors = (gram[:, 0], np.ones_like(gram)) if B.shape[1] == 1 else np.linalg.eigh(gram)
    leverage = np.maximum(leverage, 1e-8)
    inflation = np.where(leverage < _ALONE, (1 - np.minimum(leverage, _ALONE)) ** -power, 0.0)
    along = (vectors.mT @ (B @ scores[..., None]))[..., 0] * (inflation - 1) / leverage
    return scores + (B.mT @ (vectors @ along[..., None]))[..., 0]


def _derivatives(fit: Regression) -> Derivatives:
    found, free_root = fit.at_optimum, fit.information.free_root
    root = np.zeros((*fit.chosen.shape, free_root.shape[1]))
    root[fit.chosen] = free_root
    residual, curvature = found.residual[0], found.curvature
    if isinstance(curvature, CoxCurvature):
        Z = (fit.block.rows(np.arange(fit.solver.n_rows)) @ root[0]).T
        scores, B = _cox_derivatives(curvature, residual[0], Z)
        return lambda rows: (scores[rows], B[rows, None])

    def of_rows(rows: Array) -> tuple[Array, Array]:
        Z = fit.block.rows(rows) @ root
        scores = np.einsum("kn,knr->nr", residual[:, rows], Z)
        if curvature.shares is None:
            return scores, (Z * np.sqrt(curvature.diagonal[0][:, rows, None])).swapaxes(0, 1)
        shares = np.maximum(curvature.shares[0][:, rows, None], 0)
        centred = Z - (shares * Z).sum(0)
        return scores, (centred * np.sqrt(shares * curvature.weights[rows, None])).swapaxes(0, 1)

    return of_rows


def _cox_derivatives(curvature: CoxCurvature, residual: Array, Z: Array) -> tuple[Array, Array]:
    """Lin and Wei's score residuals ∫(z − z̄(t))·dM(t) for the (rank, rows) Z, and each row's B.

    B takes z̄(t) at its mean over the time that the row is at risk.
    """
    sets, expected = curvature.sets, curvature.diagonal[0, 0]
    means = sets.gather(Z * curvature.risk) / curvature.sums
    while_at_risk = sets.scatter(means * (sets.omega / curvature.sums)) * curvature.risk
    scores = Z * residual + while_at_risk
    # Tied events share the mean of their terms.
    ties = np.bincount(sets.event_time)
    at_time = np.add.reduceat(means, np.cumsum(ties) - ties, axis=1) / ties
    rows = np.flatnonzero(sets.events)
    rows = rows[np.lexsort([sets.survival.stop[rows], sets.survival.strata[rows]])]
    scores[:, rows] -= sets.weights[rows] * at_time[:, sets.event_time]
    return scores.T, ((Z * expected - while_at_risk) / np.sqrt(np.maximum(expected, 1e-300))).T


class Bias:
    """How far a fit's contrasts are inflated by the number of coefficients: −aᵀ·∇log det H/2N for a = H⁻¹c.

    That is Firth's first-order term, for a canonical link or the partial likelihood.
    """

    def __init__(self, fit: Regression) -> None:
        self.fit, self.root, found = fit, fit.information.free_root, fit.at_optimum
        # This is 1/N for equal weights, and holds for trials and sampling weights too.
        self.per_row = np.square(found.residual).sum() / found.curvature.diagonal.sum()
        self.inverse = self.root @ self.root.T
        self.start = self._trace(fit.theta)

    def _trace(self, theta: Array) -> float:
        fit, rows = self.fit, np.arange(self.fit.solver.n_rows)
        curvature = fit.solver.problem.loss.evaluate(fit.block.dot(theta[None])).curvature
        return float(np.vdot(hessian(fit.block, curvature, fit.chosen, rows), self.inverse))

    def of(self, contrasts: Array) -> Array:
        """The bias of each contrast, at the cost of one Hessian each."""
        slopes = []
        for whitened in contrasts @ self.root:
            length, moved = np.linalg.norm(whitened), self.fit.theta.copy()
            moved[self.fit.chosen] += self.root @ whitened * (_STEP / length)
            slopes.append((self._trace(moved) - self.start) * length / _STEP)
        return -self.per_row / 2 * np.array(slopes)

    @cached_property
    def share(self) -> float:
        """The share by which the slopes as a whole are inflated: their bias along themselves."""
        fit, inverse_root = self.fit, np.linalg.pinv(self.root)
        slopes = (fit.theta * (fit.every_column < fit.every_column[-1]))[fit.chosen]
        whitened = inverse_root @ slopes
        if not whitened.any():
            return 0.0
        return max(float(self.of((whitened @ inverse_root)[None])[0] / (whitened @ whitened)), 0.0)
