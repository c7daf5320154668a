"""Classes, through their log odds."""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.elementwise import exp, log, maximum, minimum, namespace
from shrinkage.families.base import DOMAIN_SLACK, FLATTEST, INFEASIBLE, LARGEST_EXPONENT, TINY, Family, Target


class Binomial(Family):
    """log(1 + e^η) − yη."""

    name = "binomial"
    error_name = "log-loss"
    takes_proportions = self_concordant = True
    target = Target.CLASSES

    def mean(self, eta: Array) -> Array:
        return 1 / (1 + np.exp(np.minimum(-eta, 700.0)))

    def link(self, mean: Array) -> Array:
        return np.log(mean) - np.log1p(-mean)

    def saturated(self, y: Array, weights: Array) -> float:
        """The entropy of y, which is not zero where y is a proportion."""
        mixed = (y[0] > 0) & (y[0] < 1)
        share = y[0, mixed]
        return -float(weights[mixed] @ (share * np.log(share) + (1 - share) * np.log1p(-share)))

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        capped = minimum(eta, LARGEST_EXPONENT)
        odds = exp(maximum(capped, -LARGEST_EXPONENT))
        total = 1 + odds
        rest = 1 / total
        mean = odds * rest
        return log(total) - capped + eta * (1 - y), y - mean, maximum(mean * rest, FLATTEST)

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        first, second = y - u, (1 - y) + u
        outside = minimum(minimum(first, second) + DOMAIN_SLACK, 0.0)
        return INFEASIBLE * outside - first * log(maximum(first, TINY)) - second * log(maximum(second, TINY))


def curvature_margin(eps: float) -> float:
    """What each class's curvature gains, so that rounding cannot make their joint curvature negative."""
    return max(10 * eps, FLATTEST)


class Multinomial(Family):
    """log Σ_k e^η_k − y·η, for y one-hot."""

    name = "multinomial"
    error_name = "log-loss"
    target = Target.CLASSES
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
        xp = namespace(eta)
        shifted = eta - xp.max(eta, axis=1, keepdims=True)
        mean = exp(maximum(shifted, -LARGEST_EXPONENT))
        total = xp.sum(mean, axis=1, keepdims=True)
        mean *= 1 / total
        shifted *= y
        margin = curvature_margin(float(xp.finfo(eta.dtype).eps))
        return log(total) - xp.sum(shifted, axis=1, keepdims=True), y - mean, mean - mean * mean + margin

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        share = y - u
        return INFEASIBLE * minimum(share + DOMAIN_SLACK, 0.0) - share * log(maximum(share, TINY))
