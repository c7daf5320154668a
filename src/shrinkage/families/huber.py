"""Huber's loss, for r = y − η and the threshold δ: r²/2 up to |r| = δ, and δ·(|r| − δ/2) beyond."""

from typing import Any

import numpy as np

from shrinkage.arrays import Array
from shrinkage.elementwise import maximum, minimum
from shrinkage.families.base import DOMAIN_SLACK, INFEASIBLE, Family
from shrinkage.families.gaussian import IdentityLink

# At this many standard deviations, the fit is 95% as efficient as least squares under normal noise.
_DEVIATIONS = 1.345
# The median and the mean of |z| for a standard normal z.
_NORMAL_MEDIAN, _NORMAL_MEAN = 0.6744897501960817, 0.7978845608028654
# Residuals below this share of y's spread are the solver's error, not noise.
_LEAST_NOISE = 1e-4
# The tails have no curvature, so a pure Newton step can be infinite. They get this share of δ/|r|, the
# curvature of the parabola that bounds the loss from above. A step is then too long by four halvings at most.
_TAIL_CURVATURE = 1 / 16
# A row further than this many robust standard deviations from the median counts as a gross outlier.
_FAR_OUT = 10.0
# Rows on the edge of the dual's domain keep this weight, so that a projection is never singular.
_LEAST_ROOM = 1e-11


def _weighted_median(values: Array, weights: Array) -> float:
    if weights.min() == weights.max():  # Selecting takes a tenth of the time of sorting.
        ordered, half = np.partition(values, len(values) // 2), len(values) // 2
        return float(ordered[half] if len(values) % 2 else (ordered[:half].max() + ordered[half]) / 2)
    order = np.argsort(values)
    below = np.cumsum(weights[order]) / weights.sum()
    middle = np.searchsorted(below, [0.5 - 1e-12, 0.5 + 1e-12])
    return float(values[order[middle]].mean())


def _robust_sd(deviations: Array, weights: Array) -> float:
    """Estimates a standard deviation from the median size; from the mean where over half are zero."""
    sizes = np.abs(deviations)
    return (
        _weighted_median(sizes, weights) / _NORMAL_MEDIAN
        or float(np.average(sizes, weights=weights)) / _NORMAL_MEAN
    )


def _spread(y: Array, weights: Array) -> float:
    return _robust_sd(y - _weighted_median(y, weights), weights) or 1.0


class Huber(IdentityLink):
    """Regression that resists outliers in y. `shape` is δ, in the units of y."""

    name = "huber"
    error_name = "mean Huber deviance"
    shape, shape_name = _DEVIATIONS, "threshold"

    @property
    def residual_bound(self) -> float:
        return self.shape

    def in_units(self, y_scale: float) -> Family:
        return self.with_shape(self.shape / y_scale)

    def for_certificate(self) -> Family:
        return _HuberInCertificate().with_shape(self.shape)

    def unit(self, mean: float) -> float:
        return min(self.shape, 1.0)

    def pilot(self, y: Array, weights: Array) -> Family:
        return self.with_shape(_DEVIATIONS * _spread(y.ravel(), weights))

    def estimate_shape(self, y: Array, mean: Array, weights: Array) -> float:
        """1.345 robust standard deviations of the residuals."""
        spread = _spread(y.ravel(), weights)
        share = max(_robust_sd(y.ravel() - mean.ravel(), weights) / spread, _LEAST_NOISE)
        # The means are only as exact as tol, so further digits would be the solver's noise.
        return _DEVIATIONS * spread * float(f"{share:.3g}")

    def explainable_share(self, y: Array, weights: Array) -> float:
        deviations = y[0] - _weighted_median(y[0], weights)
        limit = _FAR_OUT * _robust_sd(deviations, weights)
        near, whole = (
            self.terms(r, 0 * r, self.shape)[0] @ weights
            for r in (deviations.clip(-limit, limit), deviations)
        )
        return float(near / whole) if whole else 1.0

    def null_intercepts(self, y: Array, weights: Array, offset: Array | None = None) -> Array:
        from scipy.optimize import brentq

        values = y[0] if offset is None else y[0] - offset[0]
        # The mean residual changes sign within δ of a median, and between the least and the greatest value.
        median = _weighted_median(values, weights)
        reach, centred = min(self.shape, float(np.ptp(values))), values - median

        def mean_residual(shift: float) -> float:
            return float(np.clip(centred - shift, -self.shape, self.shape) @ weights)

        if not mean_residual(-reach) > 0 > mean_residual(reach):
            return np.array([median])
        return np.array(
            [median + brentq(mean_residual, -reach, reach, xtol=1e-16 * reach, rtol=1e-15, disp=False)]
        )

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        r = y - eta
        clipped, size = maximum(minimum(r, shape), -shape), maximum(r, 0.0 - r)
        # 1 up to δ and 0 beyond it, written without a branch.
        inside = maximum(minimum((1.0 - size * (1 / shape)) * 1e6, 1.0), 0.0)
        tail = _TAIL_CURVATURE * shape / maximum(size, shape)
        return clipped * (r - 0.5 * clipped), clipped, maximum(inside, tail)

    @staticmethod
    def dual(y: Any, u: Any, shape: float) -> Any:
        outside = minimum(shape * (1 + DOMAIN_SLACK) - maximum(u, 0.0 - u), 0.0)
        return INFEASIBLE * outside + u * (y - 0.5 * u)


class _HuberInCertificate(Huber):
    """Weights that vanish at the edge of the dual's domain keep a projected residual inside it."""

    @staticmethod
    def terms(y: Any, eta: Any, shape: float) -> tuple[Any, Any, Any]:
        r = y - eta
        clipped = maximum(minimum(r, shape), -shape)
        share = clipped * (1 / shape)
        return clipped * (r - 0.5 * clipped), clipped, maximum(1.0 - share * share, _LEAST_ROOM)
