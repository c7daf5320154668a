"""Natural cubic splines: cubic between knots, and straight beyond the first and the last.

Beside x itself there is one term for each inner knot, which is 1 there and 0 at every other knot.
Its coefficient is how far the curve stands from a straight line at that knot, so a penalty pulls
the curve towards the line.
"""

from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array

# Enough for several bends; the penalty removes those that the data do not support.
KNOTS = 10
FEWEST_KNOTS = 3


@dataclass(frozen=True, eq=False)
class Spline:
    feature: int
    knots: Array

    @classmethod
    def learn(cls, feature: int, observed: Array, count: int) -> "Spline":
        """Knots at quantiles of the distinct values, which cannot tie; fewer if the values are fewer."""
        distinct = np.unique(observed).astype(np.float64)
        count = min(count, len(distinct))
        at = np.linspace(0, len(distinct) - 1, count)
        return cls(feature, np.unique(np.interp(at, np.arange(len(distinct)), distinct)) if count else at)

    @property
    def width(self) -> int:
        return max(len(self.knots) - 2, 0)

    def basis(self, x: Array) -> Array:
        """(rows, width)."""
        from scipy.interpolate import CubicSpline

        knots = self.knots
        curves = CubicSpline(knots, np.eye(len(knots))[:, 1:-1], bc_type="natural")
        inside = np.clip(x, knots[0], knots[-1])
        values, beyond = curves(inside), np.flatnonzero(x != inside)
        values[beyond] += curves(inside[beyond], 1) * (x - inside)[beyond, None]
        return values
