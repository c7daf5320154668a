"""The normal distribution with precision H + D, where D is diagonal and zero for free coefficients.

The penalised coefficients have covariance (S + D)⁻¹. With S = BᵀB wide, that is D⁻¹ − UᵀU for
U = L⁻¹·B·D⁻¹ and L·Lᵀ = I + B·D⁻¹·Bᵀ, so only a matrix of the rows' size is factored.
"""

from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dpotrs, dtrtrs

from shrinkage.arrays import Array
from shrinkage.errors import InputError
from shrinkage.selection.information import Information


class Normal:
    """The factored precision, which gives variances, solves and draws."""

    def __init__(self, local: Information, precision: Array) -> None:
        """`precision` is D for the penalised coefficients."""
        self.local, self.precision = local, precision
        if local.wide:
            scaled = local.matrix / np.sqrt(precision)
            square, diagonal = scaled @ scaled.T, np.ones(len(scaled))
        else:
            square, diagonal = local.matrix.copy(), precision
        square.flat[:: len(square) + 1] += diagonal
        self.factor, failed = dpotrf(square.T, lower=True, overwrite_a=True)
        if failed:
            raise InputError(
                "The features are dependent and lam is too small for its prior to tell them apart. "
                "Raise lam, or use lam=0."
            )

    @cached_property
    def _root(self) -> Array:
        """The root of the covariance: U if wide, else L⁻¹."""
        right = self.local.matrix / self.precision if self.local.wide else np.eye(len(self.factor))
        return solve_triangular(self.factor, right, lower=True, check_finite=False)

    def variance(self, combinations: Array) -> Array:
        """The variance of each row's product with θ; NaN where the data do not determine it."""
        local = self.local
        free = combinations[:, local.free]
        penalised = combinations[:, local.penalised] - free @ local.regression
        rotated = np.square(penalised @ self._root.T).sum(1)
        variance = np.maximum(penalised**2 @ (1 / self.precision) - rotated, 0) if local.wide else rotated
        return variance + local.free_variance(free)

    def diagonal(self) -> Array:
        """Each coefficient's variance."""
        local, squares = self.local, np.square(self._root).sum(0)
        variance = np.empty(len(local.penalised) + len(local.free))
        variance[local.penalised] = np.maximum(1 / self.precision - squares, 0) if local.wide else squares
        variance[local.free] = self.variance(1.0 * (local.free[:, None] == np.arange(len(variance))))
        return variance

    def solve(self, vector: Array) -> Array:
        """Returns (H + D)⁺·vector."""
        local, free = self.local, vector[self.local.free]
        right = vector[local.penalised] - free @ local.regression
        penalised = self._through_rows(right / self.precision, 0.0) if local.wide else self._inverse(right)
        return self._with_free(penalised, free @ local.free_root)

    def draw(self, rng: np.random.Generator) -> Array:
        """One draw with mean zero. The wide form is that of Bhattacharya, Chakraborty and Mallick."""
        noise = rng.standard_normal(len(self.precision))
        if self.local.wide:
            penalised = self._through_rows(
                noise / np.sqrt(self.precision), rng.standard_normal(len(self.factor))
            )
        else:
            penalised = dtrtrs(self.factor, noise, lower=True, trans=1)[0]
        return self._with_free(penalised, rng.standard_normal(self.local.free_rank))

    def _inverse(self, right: Array) -> Array:
        return dpotrs(self.factor, right, lower=True)[0]

    def _through_rows(self, penalised: Array, noise: Array | float) -> Array:
        B = self.local.matrix
        return penalised - self._inverse(B @ penalised + noise) @ B / self.precision

    def _with_free(self, penalised: Array, along_root: Array) -> Array:
        local = self.local
        full = np.empty(len(penalised) + len(local.free))
        full[local.penalised] = penalised
        full[local.free] = local.free_root @ along_root - local.regression @ penalised
        return full
