"""A ridge path is analytic in log lam, so a polynomial through a few solutions gives all between them.

Its poles lie about π off the real line. With 16 Chebyshev points over a span of e^7, the error is
then about 1e-5 of θ, which a gap feels only to second order.
"""

from collections.abc import Callable

import numpy as np

from shrinkage.arrays import Array
from shrinkage.kernels.lanes import WIDTH

_SPAN = 7.0
_POINTS = np.cos(np.linspace(0, np.pi, WIDTH))
_TO_SERIES = np.linalg.inv(np.cos(np.outer(np.arccos(_POINTS), np.arange(WIDTH))))


def first_piece(lams: Array) -> Array:
    """The first of the fewest equal spans of these values that an interpolant can cover."""
    depth = np.log(lams[0] / lams)
    return lams[depth <= depth[-1] / max(np.ceil(depth[-1] / _SPAN), 1)]


class Interpolant:
    """A polynomial in log lam, through the θ that `solve` gives at 16 values from `top` to `bottom`."""

    def __init__(self, top: float, bottom: float, solve: Callable[[Array], Array]) -> None:
        self.bottom, self.middle, self.radius = bottom, np.sqrt(top * bottom), np.log(top / bottom) / 2
        self.solutions = solve(self.middle * np.exp(self.radius * _POINTS))

    def at(self, lams: Array) -> Array:
        """θ for those of the values that it reaches."""
        angles = np.arccos(np.clip(np.log(lams[lams >= self.bottom] / self.middle) / self.radius, -1, 1))
        return np.tensordot(np.cos(np.outer(angles, np.arange(WIDTH))) @ _TO_SERIES, self.solutions, 1)
