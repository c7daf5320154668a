"""The elastic net inside a box lower ≤ θ ≤ upper that holds zero.

Its conjugate at g is the largest (|g| − lam·l1)·t − lam·l2·t²/2 for t from 0 to the bound on g's side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkage.arrays import Array
from shrinkage.penalties.elastic_net import NEGLIGIBLE, Penalty, Structure


@dataclass(frozen=True, kw_only=True)
class BoundedPenalty(Penalty, structure=Structure.BOX):
    lower: Array
    upper: Array

    def bounds_only(self) -> Penalty:
        nothing = np.zeros(len(self.l1))
        return BoundedPenalty(nothing, nothing, self.l1_ratio, self.unit, lower=self.lower, upper=self.upper)

    def prox(self, z: Array, steps: Array) -> Array:
        return np.clip(super().prox(z, steps), self.lower, self.upper).astype(z.dtype, copy=False)

    @cached_property
    def box(self) -> tuple[Array, Array]:
        return self.lower, self.upper

    def unpenalised(self, lam: float, theta: Array, columns: Array | slice = slice(None)) -> Array:
        inside = (self.lower < 0) & (self.upper > 0)
        inside[columns] = ((self.lower[columns] < theta) & (theta < self.upper[columns])).all((0, 1))
        return self.negligible(lam) & inside

    def runs(self, lams: Array) -> list[slice]:
        if (self.negligible(lams[-1]) & (np.isfinite(self.lower) | np.isfinite(self.upper))).any():
            return [slice(i, i + 1) for i in range(len(lams))]
        return super().runs(lams)

    def dual(self, gradient: Array, lams: Array, unpenalised: Array) -> tuple[Array, Array]:
        a, r = lams[:, None, None] * self.l1, lams[:, None, None] * self.l2
        reach, size = np.where(gradient > 0, self.upper, -self.lower), np.abs(gradient) * ~unpenalised
        # A free coefficient that rests on its bound may have a gradient of zero, give or take rounding.
        size *= (size > NEGLIGIBLE * self.unit) | ~self.negligible(lams[0])
        endless = np.isinf(reach) & (r == 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            shrink = np.where(endless & (size > a), a / size, 1).min((1, 2))
            over = np.maximum(size * shrink[:, None, None] - a, 0) * ~endless
            distance = np.where(over > 0, np.minimum(over / r, reach), 0)
        return shrink, (distance * (over - r * distance / 2)).sum((1, 2))

    def entry_lam(self, gradient: Array) -> Array:
        return super().entry_lam(gradient) * np.where(gradient > 0, self.upper > 0, self.lower < 0)

    def clip_to_kinks(self, line: Array, start: Array) -> Array:
        return np.clip(super().clip_to_kinks(line, start), self.lower, self.upper)
