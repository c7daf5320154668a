"""Natural cubic splines: cubic between knots, and straight beyond the first and the last.

Beside x itself there is one feature for each inner knot, which is 1 there and 0 at every other knot.
Its coefficient is how far the curve stands from a straight line at that knot, so a penalty shrinks
the curve towards the line.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from shrinkage.arrays import Array

# Enough for several turning points; the penalty removes those that the data do not support.
KNOTS = 10
FEWEST_KNOTS = 3


@dataclass(frozen=True, eq=False)
class Spline:
    """The spline of one input feature. `padding` features of zeros follow, where a fold has fewer knots."""

    feature: int
    knots: Array
    padding: int = 0
    kind: ClassVar[str] = "spline"

    @classmethod
    def learn(cls, feature: int, distinct: Array, count: int) -> "Spline":
        """Knots at quantiles of the sorted distinct values, which cannot tie; fewer if those are fewer."""
        count = min(count, len(distinct))
        at = np.linspace(0, len(distinct) - 1, count)
        return cls(feature, np.unique(np.interp(at, np.arange(len(distinct)), distinct)) if count else at)

    def relearnt(self, distinct: Array) -> "Spline":
        """A spline of the same width, with its knots from other values."""
        spline = Spline.learn(self.feature, distinct, self.width + 2)
        return replace(spline, padding=self.width - spline.width)

    @property
    def width(self) -> int:
        return max(len(self.knots) - 2, 0) + self.padding

    def write(self, x: Array, out: Array) -> None:
        """Write the basis at x to `out`, which is (rows, width)."""
        from scipy.interpolate import CubicSpline

        knots, used = self.knots, self.width - self.padding
        out[:, used:] = 0
        if not used:
            return
        curves = CubicSpline(knots, np.eye(len(knots))[:, 1:-1], bc_type="natural")
        inside = np.clip(x, knots[0], knots[-1])
        out[:, :used], beyond = curves(inside), np.flatnonzero(x != inside)
        out[beyond, :used] += curves(inside[beyond], 1) * (x - inside)[beyond, None]
