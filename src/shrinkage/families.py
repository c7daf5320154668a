"""Losses as functions of the target y and the linear predictor η. They never see X.

η is (problems, outputs, rows) and y is (outputs, rows). The residual is minus the loss's gradient
in η. The dual of a residual u is min over η of loss(y, η) + u·η.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.elementwise import exp, log, maximum, minimum

# e^80 is still finite in float32, and the probability there is 1 to 34 digits.
_LARGEST_EXPONENT = 80.0
# Curvature is kept above this, so that a saturated row cannot make a Newton step infinite.
_FLATTEST = 1e-14
# Rounding may take a dual point this far outside its domain. Any further, its value plunges.
_SLIP, _PLUNGE = 1e-13, 1e30
_TINY = 1e-300


@dataclass(frozen=True)
class Curvature:
    """Each row's weighted second derivative in η: `diagonal`, and off it −weights·shares·sharesᵀ."""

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
    # The family's own parameter, which the formulas are given.
    shape = 0.0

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


class Gaussian(Family):
    """(y − η)²/2."""

    name = "gaussian"
    error_name = "mean squared error"
    error_scale = 2.0
    quadratic = True

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        residual = y - eta
        return 0.5 * residual * residual, residual, 1.0

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        return u * (y - 0.5 * u)


class Binomial(Family):
    """log(1 + e^η) − yη."""

    name = "binomial"
    has_classes = True

    def mean(self, eta: Array) -> Array:
        return 1 / (1 + np.exp(np.minimum(-eta, 700.0)))

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log1p(-mean)

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        capped = minimum(eta, _LARGEST_EXPONENT)
        odds = exp(maximum(capped, -_LARGEST_EXPONENT))
        total = 1 + odds
        rest = 1 / total
        mean = odds * rest
        return log(total) - capped + eta * (1 - y), y - mean, maximum(mean * rest, _FLATTEST)

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        first, second = y - u, (1 - y) + u
        outside = minimum(minimum(first, second) + _SLIP, 0.0)
        return _PLUNGE * outside - first * log(maximum(first, _TINY)) - second * log(maximum(second, _TINY))


class Multinomial(Family):
    """log Σ_k e^η_k − y·η, for y one-hot."""

    name = "multinomial"
    has_classes = True
    coupled = True

    def mean(self, eta: Array) -> Array:
        odds = np.exp(eta - eta.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def link(self, mean: Array) -> Array:
        # A class absent from a fold has no finite optimum; at this share it costs less than any tol.
        logs = np.log(np.maximum(mean, 1e-15))
        return logs - logs.mean()

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        xp = eta.__array_namespace__()
        shifted = eta - xp.max(eta, axis=1, keepdims=True)
        mean = exp(maximum(shifted, -_LARGEST_EXPONENT))
        total = xp.sum(mean, axis=1, keepdims=True)
        mean *= 1 / total
        shifted *= y
        # Without this margin, rounding could make the classes' joint curvature negative.
        margin = max(10 * float(xp.finfo(eta.dtype).eps), _FLATTEST)
        return log(total) - xp.sum(shifted, axis=1, keepdims=True), y - mean, mean - mean * mean + margin

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        share = y - u
        return _PLUNGE * minimum(share + _SLIP, 0.0) - share * log(maximum(share, _TINY))


FAMILIES: dict[str, Family] = {family.name: family for family in (Gaussian(), Binomial(), Multinomial())}
