"""Counts and amounts with mean μ = e^η. Each loss is half the deviance, so zero where μ = y.

Where e^η would overflow or vanish, a loss goes on along its tangent, and so never turns downward.
"""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.elementwise import exp, log, maximum, minimum
from shrinkage.families.base import (
    DOMAIN_SLACK,
    INFEASIBLE,
    LARGEST_EXPONENT,
    TINY,
    Family,
    Target,
    poisson_intercepts,
)

# Keeps log(y/μ) finite at y = 0, in float32 too.
_SMALLEST_RATIO = 1e-37
# At the least, the variance is within 1% of Poisson's, which no data could tell from it.
_LEAST_DISPERSION, _MOST_DISPERSION = 1e-2, 1e4


class LogLink(Family):
    error_name = "mean deviance"
    error_scale = 2.0
    target = Target.NON_NEGATIVE

    def mean(self, eta: Array) -> Array:
        return np.exp(np.minimum(eta, 700.0))

    def link(self, mean: Array) -> Array:
        return np.log(mean)


class Poisson(LogLink):
    """y·log(y/μ) − y + μ."""

    name = "poisson"
    self_concordant = True

    def null_intercepts(self, y: Array, weights: Array, offset: Array | None = None) -> Array:
        intercepts = self.link(y @ weights)
        return intercepts if offset is None else poisson_intercepts(intercepts, weights, offset)

    def unit(self, mean: float) -> float:
        return mean

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        capped = maximum(minimum(eta, LARGEST_EXPONENT), -LARGEST_EXPONENT)
        mean = exp(capped)
        residual = y - mean
        return y * log(maximum(y / mean, _SMALLEST_RATIO)) + residual * (capped - eta - 1), residual, mean

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        mean = y - u
        outside = minimum(mean + DOMAIN_SLACK * y, 0.0)
        return INFEASIBLE * outside + y * log(maximum(y + 0 * u, TINY)) - mean * log(maximum(mean, TINY)) - u


class NegativeBinomial(LogLink):
    """y·log(y/μ) − (y + k)·log((y + k)/(μ + k)). The variance is μ + shape·μ², and k = 1/shape."""

    name = "negative_binomial"
    self_concordant = True
    shape, shape_name = 1.0, "dispersion"

    def pilot(self, y: Array, weights: Array) -> Family:
        return Poisson()

    def estimate_shape(self, y: Array, mean: Array, weights: Array) -> float:
        """The likeliest α = 1/k, from log Γ(y + k) − log Γ(k) + y·log(αμ) − (y + k)·log(1 + αμ)."""
        from scipy.optimize import minimize_scalar
        from scipy.special import gammaln

        mean, (values, at) = mean.clip(1e-100, 1e100), np.unique(y, return_inverse=True)
        totals = np.bincount(at, weights)

        def negative_log_likelihood(log_alpha: float) -> float:
            k, excess = np.exp(-log_alpha), np.exp(log_alpha) * mean
            of_counts = totals @ (gammaln(values + k) - gammaln(k) + values * log_alpha)
            return weights @ ((y + k) * np.log1p(excess)) - of_counts

        limits = np.log([_LEAST_DISPERSION / max(float(weights @ y), 1), _MOST_DISPERSION])
        alpha = np.exp(minimize_scalar(negative_log_likelihood, bounds=limits, method="bounded").x)
        # The means are only as exact as tol, so further digits would be the solver's noise.
        return float(f"{alpha:.3g}")

    def unit(self, mean: float) -> float:
        return mean / (1 + self.shape * mean)

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        capped = maximum(minimum(eta, LARGEST_EXPONENT), -LARGEST_EXPONENT)
        mean = exp(capped)
        damping = 1 / (1 + mean * shape)
        ratio, residual = damping * (1 + y * shape), (y - mean) * damping
        # Lanes have no log1p. The second term gives back what rounding took from 1 + residual·shape.
        log_ratio = log(ratio) + (residual * shape - (ratio - 1)) / maximum(ratio, 0.5)
        loss = y * log(maximum(y / mean, _SMALLEST_RATIO)) - log_ratio * (y + 1 / shape)
        return loss + residual * (capped - eta), residual, mean * damping * ratio

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        first, second = y - u, 1 + u * shape
        outside = minimum(minimum(first + DOMAIN_SLACK * y, second + DOMAIN_SLACK), 0.0)
        saturated = y * log(maximum(y + 0 * u, TINY))
        log_second = log(maximum(second, TINY)) + (u * shape - (second - 1)) / maximum(second, 0.5)
        return (
            INFEASIBLE * outside + saturated - first * log(maximum(first, TINY)) - second * log_second / shape
        )


class Gamma(LogLink):
    """y/μ − log(y/μ) − 1."""

    name = "gamma"
    self_concordant = True
    target = Target.POSITIVE
    free_scale = exposure_is_weight = True

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        capped = maximum(minimum(eta, LARGEST_EXPONENT), -LARGEST_EXPONENT)
        ratio = y / exp(capped)
        return (ratio - 1) * (capped - eta + 1) - log(maximum(ratio, _SMALLEST_RATIO)), ratio - 1, ratio

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        ratio = 1 + u
        return (
            INFEASIBLE * minimum(ratio + DOMAIN_SLACK, 0.0)
            + u * (1 + log(y + 0 * u))
            - ratio * log(maximum(ratio, TINY))
        )


class Tweedie(LogLink):
    """y·μ^(−a)/a + μ^b/b − y^b/(a·b), for the power `shape` = 1 + a = 2 − b, between 1 and 2."""

    name = "tweedie"
    self_concordant = True
    shape, shape_name = 1.5, "power"
    free_scale = exposure_is_weight = True

    def with_shape(self, shape: float) -> Family:
        return Poisson() if shape == 1 else Gamma() if shape == 2 else super().with_shape(shape)

    def unit(self, mean: float) -> float:
        return mean ** (2 - self.shape)

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        a, b = shape - 1, 2 - shape
        falling = y * exp(maximum(minimum(eta * -a, LARGEST_EXPONENT), -LARGEST_EXPONENT))
        rising = exp(maximum(minimum(eta * b, LARGEST_EXPONENT), -LARGEST_EXPONENT))
        saturated = y * exp(log(maximum(y + 0 * eta, _SMALLEST_RATIO)) * -a) / (a * b)
        return falling / a + rising / b - saturated, falling - rising, falling * a + rising * b

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        """A lower bound on the dual, which has no closed form.

        Any split u = s − t between the two terms gives a bound, and Newton's method on log min(s, t) finds
        the best, where s^b·t^a = y^b.
        """
        a, b = shape - 1, 2 - shape
        log_y, above, below = log(maximum(y + 0 * u, TINY)), maximum(u, 0.0), maximum(0.0 - u, 0.0)
        z = log_y * b
        for _ in range(6):
            least = exp(z) + TINY
            s, t = least + above, least + below
            z = maximum(z - ((log(s) - log_y) * b + log(t) * a) / (least * (b / s + a / t)), -690.0)
        s, t = exp(z) + above, exp(z) + below
        return s * (1 + log_y - log(s)) / a + t * (1 - log(t)) / b - y * exp(log_y * -a) / (a * b)
