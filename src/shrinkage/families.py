"""Losses as functions of the target y and the linear predictor η. They never see X.

η is (problems, outputs, rows) and y is (outputs, rows). The residual is minus the loss's gradient
in η. The dual of a residual u is min over η of loss(y, η) + u·η.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array

# e^80 is still finite in float32, and the probability there is 1 to 34 digits.
_LARGEST_EXPONENT = 80.0
# Curvature is kept above this, so that a saturated row cannot make a Newton step infinite.
_SMALLEST_CURVATURE = 1e-14


@dataclass(frozen=True)
class Curvature:
    """Each row's weighted second derivative in η: `diagonal`, and off it −weights·shares·sharesᵀ."""

    diagonal: Array
    weights: Array
    shares: Array | None = None

    def times(self, step: Array) -> Array:
        if self.shares is None:
            return self.diagonal * step
        return self.shares * (step - (self.shares * step).sum(1, keepdims=True)) * self.weights

    def on(self, tile: slice) -> "Curvature":
        shares = None if self.shares is None else self.shares[..., tile]
        return Curvature(self.diagonal[..., tile], self.weights[tile], shares)

    def of(self, lane: int) -> "Curvature":
        one = slice(lane, lane + 1)
        return Curvature(self.diagonal[one], self.weights, None if self.shares is None else self.shares[one])


class Family(ABC):
    name: str
    # What cross-validation reports, and how many times the mean loss that is.
    error_name = "log-loss"
    error_scale = 1.0
    quadratic = False
    has_classes = False

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The expected y."""

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """The η at which y has this mean."""

    @abstractmethod
    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        """The loss, (problems, rows), and the residual, shaped like η."""

    @abstractmethod
    def curvature(self, mean: Array, weights: Array) -> Curvature:
        """The second derivative of the weighted loss where y has this mean."""

    @abstractmethod
    def dual(self, y: Array, u: Array) -> Array:
        """Each row's dual value, (problems, rows); NaN where u is outside the dual's domain."""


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

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        residual = y - eta
        return 0.5 * residual[:, 0] ** 2, residual

    def curvature(self, mean: Array, weights: Array) -> Curvature:
        return Curvature(np.broadcast_to(weights, mean.shape), weights)

    def dual(self, y: Array, u: Array) -> Array:
        return (u * (y - 0.5 * u))[:, 0]


class Binomial(Family):
    """log(1 + e^η) − yη."""

    name = "binomial"
    has_classes = True

    def mean(self, eta: Array) -> Array:
        return 1 / (1 + np.exp(np.minimum(-eta, 700.0 if eta.itemsize == 8 else _LARGEST_EXPONENT)))

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log1p(-mean)

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        capped = np.minimum(eta, _LARGEST_EXPONENT)
        odds = np.exp(capped)
        total = odds + 1
        odds /= total
        loss = np.log(total, out=total)
        loss -= capped
        loss += np.multiply(eta, 1 - y, out=capped)
        return loss[:, 0], np.subtract(y, odds, out=odds)

    def curvature(self, mean: Array, weights: Array) -> Curvature:
        return Curvature(np.maximum(mean * (1 - mean), _SMALLEST_CURVATURE) * weights, weights)

    def dual(self, y: Array, u: Array) -> Array:
        return (_entropy(y - u) + _entropy((1 - y) + u))[:, 0]


class Multinomial(Binomial):
    """log Σ_k e^η_k − y·η, for y one-hot."""

    name = "multinomial"

    def mean(self, eta: Array) -> Array:
        odds = np.exp(eta - eta.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True)

    def link(self, mean: Array) -> Array:
        # A class absent from a fold has no finite optimum; at this share it costs less than any tol.
        logs = np.log(np.maximum(mean, 1e-15))
        return logs - logs.mean()

    def evaluate(self, y: Array, eta: Array) -> tuple[Array, Array]:
        shifted = eta - eta.max(1, keepdims=True)
        odds = np.exp(shifted)
        total = odds.sum(1, keepdims=True)
        odds /= total
        shifted *= y
        return np.log(total[:, 0]) - shifted.sum(1), np.subtract(y, odds, out=odds)

    def curvature(self, mean: Array, weights: Array) -> Curvature:
        return Curvature(super().curvature(mean, weights).diagonal, weights, mean)

    def dual(self, y: Array, u: Array) -> Array:
        return _entropy(y - u).sum(1)


def _entropy(share: Array) -> Array:
    """−share·log(share), overwriting `share`. Rounding may take it just below zero; more is NaN."""
    outside = share < -1e-13
    np.maximum(share, 1e-300, out=share)
    terms = np.log(share)
    terms *= share
    if outside.any():
        terms[outside] = np.nan
    return np.negative(terms, out=terms)


FAMILIES: dict[str, Family] = {family.name: family for family in (Gaussian(), Binomial(), Multinomial())}
