"""The penalty lam · Σ_j (l1_j |θ_j| + l2_j θ_j²/2), and its dual.

θ and gradients are (problems, outputs, columns), with one `lam` for each problem.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array

# A penalty that moves a gradient by less than this cannot be told from none in float64.
_NEGLIGIBLE = 1e-11


@dataclass(frozen=True)
class Penalty:
    l1: Array
    l2: Array
    l1_ratio: float

    def take(self, columns: Array) -> "Penalty":
        return Penalty(self.l1[columns], self.l2[columns], self.l1_ratio)

    @cached_property
    def free(self) -> Array:
        return (self.l1 == 0) & (self.l2 == 0)

    def negligible(self, lam: float) -> Array:
        """The columns to certify as if they were free."""
        return (lam * self.l1 < _NEGLIGIBLE) & (lam * self.l2 < _NEGLIGIBLE**2)

    def runs(self, lams: Array) -> list[slice]:
        """Decreasing values, cut into runs in each of which the same columns are negligible."""
        if np.count_nonzero(self.negligible(lams[-1])) == np.count_nonzero(self.negligible(lams[0])):
            return [slice(0, len(lams))]
        return [slice(i, i + 1) for i in range(len(lams))]

    @cached_property
    def float32_limit(self) -> float:
        """The `lam` below which float32 rounding in a gradient is not small beside the penalty."""
        return 3e-6 / max(float(np.mean(self.l1 + self.l2)), 1e-300)

    def value(self, theta: Array, lams: Array) -> Array:
        total = 0.0
        if self.l1_ratio > 0:
            total += np.abs(theta).sum(1) @ self.l1
        if self.l1_ratio < 1:
            total += 0.5 * (theta * theta).sum(1) @ self.l2
        return lams * total

    def dual(self, gradient: Array, lams: Array, free: Array) -> tuple[Array, Array]:
        """The factor that scales a residual into the dual set, and the penalty's conjugate there.

        The gradient of `free` columns is taken to be zero.
        """
        lams = np.maximum(lams, 1e-300)
        size = np.abs(gradient)
        if self.l1_ratio == 1:
            size *= _inverse(self.l1, free)
            return lams / np.maximum(size.max((1, 2)), lams), np.zeros(len(lams))
        if self.l1_ratio > 0:
            size -= lams[:, None, None] * self.l1
            np.maximum(size, 0, out=size)
        size *= size
        return np.ones(len(lams)), (size @ _inverse(self.l2, free)).sum(1) / (2 * lams)

    def entry(self, gradient: Array) -> Array:
        """The `lam` below which each coefficient would enter at this gradient; 0 for a free one."""
        return np.abs(gradient) * self._inverse_l1

    @cached_property
    def _inverse_l1(self) -> Array:
        return _inverse(self.l1, self.l1 == 0)


def _inverse(values: Array, skip: Array) -> Array:
    return 1 / np.where(skip, np.inf, values)
