"""The Hessian among the least shrunk coefficients, which tells how far they stand in for each other.

It both preconditions conjugate gradients and corrects the evidence for correlated terms.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from shrinkage.additive.design import LookupDesign
from shrinkage.additive.thinning import thinned
from shrinkage.arrays import Array

_MOST_COEFFICIENTS = 400
_MOST_ROWS = 4000
# Correlations are shrunk by this share: enough for float32, or for their noise in a sample of the rows.
_ROUNDING, _SAMPLING = 1e-5, 0.01
# With fewer rows float64 costs no more, and the order of the rows then leaves no trace.
_ROWS_FOR_FLOAT32 = 100


@dataclass(frozen=True, eq=False)
class Core:
    """Some coefficients, ending with the intercept; the loss's Hessian in them; the objective's inverse."""

    members: Array
    hessian: Array
    inverse: Array

    @classmethod
    def of(
        cls, design: LookupDesign, priority: Array, curvature: Array, diagonal: Array, ridge: Array
    ) -> "Core":
        """Of the coefficients with a positive `priority`, those with the highest."""
        best = np.argsort(-priority[:-1], kind="stable")[:_MOST_COEFFICIENTS]
        members = np.sort(best[priority[best] > 0])
        rows, is_whole = thinned(len(curvature), _MOST_ROWS), len(curvature) <= _MOST_ROWS
        features = design.features(members, rows)
        features = features.astype(np.float64) if len(curvature) < _ROWS_FOR_FLOAT32 else features
        features *= np.sqrt(curvature[rows] / curvature.sum()).astype(features.dtype)
        gram, members = (features @ features.T).astype(np.float64), np.append(members, len(diagonal) - 1)
        own = gram.diagonal() * curvature.sum() if is_whole else diagonal[members]
        scale = np.sqrt(own / np.maximum(gram.diagonal(), 1e-30))
        hessian = gram * np.outer(scale, scale * (1 - (_ROUNDING if is_whole else _SAMPLING)))
        np.fill_diagonal(hessian, np.maximum(own, 1e-6 * diagonal[members]))
        return cls(members, hessian, _inverse(hessian, ridge[members]))

    def with_ridge(self, ridge: Array) -> "Core":
        """`ridge` has a value for every coefficient of the fit."""
        return Core(self.members, self.hessian, _inverse(self.hessian, ridge[self.members]))

    @property
    def own_curvatures(self) -> Array:
        """Each member's curvature when the others may move within their priors: 1/inverse_jj − ridge_j."""
        return np.einsum("jk,jk->j", self.inverse, self.hessian) / self.inverse.diagonal()


def _inverse(hessian: Array, ridge: Array) -> Array:
    diagonal, total = hessian.diagonal() + ridge, hessian.copy().T
    np.fill_diagonal(total, diagonal)
    factor, failed = lapack.dpotrf(total, lower=True, overwrite_a=True)
    if failed:
        return np.diag(1 / diagonal)
    lower, _ = lapack.dpotri(factor, lower=True, overwrite_c=True)
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse
