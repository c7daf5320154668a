"""The penalty lam · Σ_j (l1_j |θ_j| + l2_j θ_j²/2), and its dual.

θ and gradients are (problems, outputs, columns), with one `lam` for each problem.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from shrinkage.arrays import Array

# A penalty that moves a gradient by less than this share of its unit cannot be told from none.
NEGLIGIBLE = 1e-11


@dataclass(frozen=True)
class Penalty:
    """`unit` is the size that the loss's gradients typically have."""

    l1: Array
    l2: Array
    l1_ratio: float
    unit: float = 1.0

    def take(self, columns: Array) -> Self:
        if len(columns) == len(self.l1) and (np.diff(columns) == 1).all():
            return self
        values: dict[str, Any] = {name: getattr(self, name) for name in self.__dataclass_fields__}
        values |= {name: value[columns] for name, value in values.items() if isinstance(value, np.ndarray)}
        return type(self)(**values)

    @property
    def smooth(self) -> bool:
        """Whether it is a plain quadratic, so that a linear solve minimises a quadratic loss."""
        return self.l1_ratio == 0

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The least and the greatest θ."""
        return np.full(len(self.l1), -np.inf), np.full(len(self.l1), np.inf)

    @cached_property
    def free(self) -> Array:
        return (self.l1 == 0) & (self.l2 == 0)

    @cached_property
    def _least_weight(self) -> float:
        return float(np.maximum(self.l1, self.l2).min(where=~self.free, initial=1.0))

    def negligible(self, lam: float) -> Array:
        if lam * self._least_weight >= NEGLIGIBLE * self.unit:
            return self.free
        return (lam * self.l1 < NEGLIGIBLE * self.unit) & (lam * self.l2 < NEGLIGIBLE**2 * self.unit)

    def unpenalised(self, lam: float, theta: Array, columns: Array | slice = slice(None)) -> Array:
        """The columns that nothing holds, whose gradient is zero in the dual set. θ is in `columns`."""
        return self.negligible(lam)

    def runs(self, lams: Array) -> list[slice]:
        """Decreasing values, cut into runs in each of which the same columns are unpenalised."""
        if np.count_nonzero(self.negligible(lams[-1])) == np.count_nonzero(self.negligible(lams[0])):
            return [slice(0, len(lams))]
        return [slice(i, i + 1) for i in range(len(lams))]

    @cached_property
    def typical_lam(self) -> float:
        """Where the penalty is about as strong as the loss."""
        return self.unit / max(float((self.l1 + self.l2).sum()) / len(self.l1), 1e-300)

    @property
    def float32_limit(self) -> float:
        """The `lam` below which float32 rounding in a gradient is not small beside the penalty."""
        return 3e-6 * self.typical_lam

    def value(self, theta: Array, lams: Array) -> Array:
        total: Array | float = 0.0
        if self.l1_ratio > 0:
            total += self._norm(theta)
        if self.l1_ratio < 1:
            total += 0.5 * (theta * theta).sum(1) @ self.l2
        return lams * total

    def _norm(self, theta: Array) -> Array:
        return np.abs(theta).sum(1) @ self.l1

    def dual(self, gradient: Array, lams: Array, unpenalised: Array) -> tuple[Array, Array]:
        """The factor that scales a residual into the dual set, and the penalty's conjugate there.

        The gradient of `unpenalised` columns is taken to be zero.
        """
        lams = np.maximum(lams, 1e-300)
        size = np.abs(gradient)
        if self.l1_ratio == 1:
            size *= inverse(self.l1, unpenalised)
            return lams / np.maximum(size.max((1, 2)), lams), np.zeros(len(lams))
        if self.l1_ratio > 0:
            size -= lams[:, None, None] * self.l1
            np.maximum(size, 0, out=size)
        size *= size
        return np.ones(len(lams)), (size @ inverse(self.l2, unpenalised)).sum(1) / (2 * lams)

    def entry_lam(self, gradient: Array) -> Array:
        """The `lam` below which each coefficient would leave zero at this gradient; 0 for a free one."""
        return np.abs(gradient) * self._inverse_l1

    @cached_property
    def _inverse_l1(self) -> Array:
        return inverse(self.l1, self.l1 == 0)

    def whole_groups(self, working_set: Array) -> Array:
        """These (outputs, columns) coefficients, and all that enter or leave with them."""
        return working_set

    def clip_to_kinks(self, line: Array, start: Array) -> Array:
        """Points on a line from `start`, penalised where the penalty has a kink or a wall."""
        return line if self.l1_ratio == 0 else line * ((line * start > 0) | self.free)


def inverse(values: Array, skip: Array) -> Array:
    return 1 / np.where(skip, np.inf, values)
