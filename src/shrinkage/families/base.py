"""What a family must give: its loss, the loss's derivatives and its dual.

η is (problems, outputs, rows) and y is (outputs, rows). The residual is minus the loss's gradient
in η. The dual of a residual u is min over η of loss(y, η) + u·η.
"""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from shrinkage.arrays import Array

# e^80 is still finite in float32, and the probability there is 1 to 34 digits.
LARGEST_EXPONENT = 80.0
# Curvature is kept above this, so that a saturated row cannot make a Newton step infinite.
FLATTEST = 1e-14
# Rounding may take a dual point this far outside its domain. Any further, its value plunges.
SLIP, PLUNGE = 1e-13, 1e30
TINY = 1e-300


@dataclass(frozen=True)
class Curvature:
    """Each row's weighted second derivative in η: `diagonal`, and off it −weights·shares·sharesᵀ."""

    # Whether rows have no second derivative in common.
    separable: ClassVar[bool] = True

    diagonal: Array
    weights: Array
    shares: Array | None = None

    def times(self, step: Array) -> Array:
        """May overwrite `step`."""
        if self.shares is None:
            return np.multiply(step, self.diagonal, out=step)
        step -= (self.shares * step).sum(1, keepdims=True)
        step *= self.shares
        return np.multiply(step, self.weights, out=step)

    def on(self, tile: slice) -> "Curvature":
        shares = None if self.shares is None else self.shares[..., tile]
        return Curvature(self.diagonal[..., tile], self.weights[tile], shares)

    def of(self, lane: int) -> "Curvature":
        one = slice(lane, lane + 1)
        return Curvature(self.diagonal[one], self.weights, None if self.shares is None else self.shares[one])


class Family(ABC):
    """`terms` and `dual` use only arithmetic and `elementwise`, unless the outputs are `coupled`."""

    name: str
    # What cross-validation reports, and how many times the mean loss that is.
    error_name = "log-loss"
    error_scale = 1.0
    quadratic = False
    has_classes = False
    coupled = False
    # Whether the loss is a sum over rows.
    rowwise = True
    # What y must be.
    non_negative = positive = False
    # The family's own parameter, which the formulas are given.
    shape = 0.0

    def with_shape(self, shape: float) -> "Family":
        other = copy(self)
        other.shape = float(shape)
        return other

    def unit(self, mean: float) -> float:
        """The size of the curvature, and so of the gradients, where y has this mean."""
        return 1.0

    def saturated(self, y: Array, weights: Array) -> float:
        """The least that the mean loss can be."""
        return 0.0

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The expected y."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The η at which y has this mean."""

    @staticmethod
    @abstractmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        """The loss, the residual and the second derivative in η."""

    @staticmethod
    @abstractmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        """The dual value; hugely negative where u is outside the dual's domain."""
