"""A working distribution of y about its mean, through which a row's y becomes a score and back.

The scores of held-out rows are about standard normal if the distribution is right. It need not be: an
interval takes its ends from those scores' own quantiles. The distribution only keeps the ends within the
target's range, and says how they move with the mean and the exposure.
"""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, Struct

from shrinkage.arrays import Array

# A probability is kept this far from 0 and 1, so that its score is finite.
_LEAST_TAIL = 1e-15
# At the least, a count's variance is Poisson's to six digits for each unit of its mean.
_LEAST_DISPERSION = 1e-6
_LEAST_MEAN, _MOST_MEAN = 1e-100, 1e100
_BISECTIONS = 40

Positive = Annotated[float, Meta(gt=0, le=1e300)]


class Noise(Struct, frozen=True, forbid_unknown_fields=True):
    """The distribution. A row's size is s = exposure·(mean/exposure)^(2 − `power`).

    Attributes:
        kind: A "number" has the score y − mean. A "count" is negative binomial. An "amount" is zero with
            the chance exp(−`claims`·s), and otherwise gamma.
        dispersion: For a count, α in the variance μ + αμ². For an amount, the squared coefficient of
            variation of one claim; or, if there are no zeros, of a row with s = 1.
        claims: None if no amount was zero.
    """

    kind: Literal["number", "count", "amount"]
    dispersion: Positive = 1.0
    power: Annotated[float, Meta(ge=1, le=2)] = 2.0
    claims: Positive | None = None

    @classmethod
    def of_counts(cls, y: Array, mean: Array, weights: Array) -> "Noise":
        excess = weights @ (np.square(y - mean) - mean) / (weights @ np.square(mean))
        return cls("count", max(float(excess), _LEAST_DISPERSION))

    @classmethod
    def of_amounts(cls, y: Array, mean: Array, exposure: Array, weights: Array, power: float) -> "Noise":
        claims = None
        if (zeros := weights @ (y == 0)) and y.any():
            size = cls("amount", power=power)._size(mean, exposure)
            low, high = np.log([1e-9 / size.max(), 50 / size.min()])
            for _ in range(_BISECTIONS):
                claims = float(np.exp(middle := (low + high) / 2))
                low, high = (middle, high) if weights @ np.exp(-claims * size) > zeros else (low, middle)
        _, shape, scale = cls("amount", 1.0, power, claims)._gamma(mean, exposure)
        squares = np.square(y / scale - shape) / shape
        dispersion = float(np.average(squares[y > 0], weights=weights[y > 0])) if y.any() else 1.0
        return cls("amount", max(dispersion, _LEAST_DISPERSION), power, claims)

    def _size(self, mean: Array, exposure: Array) -> Array:
        return exposure * (mean.clip(_LEAST_MEAN, _MOST_MEAN) / exposure) ** (2 - self.power)

    def _gamma(self, mean: Array, exposure: Array) -> tuple[Array, Array, Array]:
        """The chance of an amount above zero, and its shape and scale."""
        size, chance = self._size(mean, exposure), np.ones(len(mean))
        if self.claims is not None:
            chance = -np.expm1(-self.claims * size)
            size = self.claims * size / chance  # The mean number of claims, given that there is one.
        shape = size / self.dispersion
        return chance, shape, mean.clip(_LEAST_MEAN, _MOST_MEAN) / chance / shape

    def scores(self, y: Array, mean: Array, exposure: Array) -> Array:
        """Each row's score. A value that has a chance of its own gets a random place within it."""
        if self.kind == "number":
            return y - mean
        from scipy.special import betainc, gammainc, ndtri

        if self.kind == "count":
            k, p = 1 / self.dispersion, 1 / (1 + self.dispersion * mean)
            below, through = np.where(y > 0, betainc(k, np.maximum(y, 1), p), 0.0), betainc(k, y + 1, p)
        else:
            chance, shape, scale = self._gamma(mean, exposure)
            through = 1 - chance + chance * gammainc(shape, y / scale)
            below = np.where(y > 0, through, 0.0)
        place = below + (through - below) * np.random.default_rng(0).random(len(y))
        return ndtri(place.clip(_LEAST_TAIL, 1 - _LEAST_TAIL))

    def values(self, scores: Array, mean: Array, exposure: Array) -> Array:
        """The y of each row that has these scores."""
        if self.kind == "number":
            return mean + scores
        from scipy.special import gammaincinv, ndtr

        place = ndtr(scores).clip(_LEAST_TAIL, 1 - _LEAST_TAIL)
        if self.kind == "count":
            from scipy.stats import nbinom

            chances = 1 / (1 + self.dispersion * mean.clip(max=_MOST_MEAN))
            return nbinom.ppf(place, 1 / self.dispersion, chances)
        chance, shape, scale = self._gamma(mean, exposure)
        return scale * gammaincinv(shape, np.maximum(1 - (1 - place) / chance, 0))
