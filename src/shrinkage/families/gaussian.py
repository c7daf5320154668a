"""Least squares, and the identity link."""

from typing import Any

from shrinkage.arrays import Array
from shrinkage.families.base import Family


class IdentityLink(Family):
    """A loss of y − η alone, for a y with units and noise of its own."""

    standardizes_y = free_scale = True
    can_separate = False
    error_scale = 2.0

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean


class Gaussian(IdentityLink):
    """(y − η)²/2."""

    name = "gaussian"
    error_name = "mean squared error"
    quadratic = several_targets = True

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        residual = y - eta
        return 0.5 * residual * residual, residual, 1.0

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        return u * (y - 0.5 * u)


class MultiGaussian(Gaussian):
    """The same, summed over several targets."""

    name = "multigaussian"
