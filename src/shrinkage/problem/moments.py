"""Least squares from one pass over X: the weighted cross-products of (x, 1, y).

The loss is 1/2 − cᵀθ + θᵀGθ/2 in the solvers' units, so solving, certifying and scoring need
nothing else. A fold's training moments are the total less its own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkage.arrays import Array
from shrinkage.problem.certificate import solve_semidefinite
from shrinkage.problem.data import Data, Sample
from shrinkage.problem.scaling import Scaling, spread

# A variance under this share of the squares it was subtracted from has lost too many digits.
_CANCELLED = 1e-6


@dataclass(frozen=True)
class Moments:
    """Σ w·aaᵀ for a = (x, 1, y) − origin, under the weights of `Data.everything`."""

    products: Array
    origin: Array

    @staticmethod
    def origin_of(data: Data, sample: Sample) -> Array:
        row = sample.rows[sample.weights.argmax()]
        return np.concatenate([data.matrix.origin(row), [0], data.y[:, row]])

    @classmethod
    def of(cls, data: Data, rows: Array, weights: Array, origin: Array) -> "Moments":
        p = data.matrix.shape[1]
        extra = np.ones((2, len(rows)))
        extra[1:] = data.y.take(rows, 1) - origin[-1]
        with np.errstate(all="ignore"):
            products = data.matrix.cross_products(rows, weights, origin[:p], extra)
        data.matrix.check_finite(products.diagonal())
        return cls(products, origin)

    @classmethod
    def of_sample(cls, data: Data, sample: Sample) -> "Moments":
        return cls.of(data, sample.rows, sample.weights, cls.origin_of(data, sample))

    def mean_and_variance(self) -> tuple[Array, Array]:
        weight = self.products[-2, -2]
        shifted = self.products[-2] / weight
        return self.origin + shifted, self.products.diagonal() / weight - shifted * shifted

    def squared_error(self, coefs: Array, centre: Array, level: Array) -> Array:
        """The mean of (y − level − (x − centre)·coefs)², for each row of coefs."""
        constant = level - self.origin[-1] + coefs @ (self.origin[:-2] - centre)
        v = np.column_stack([coefs, constant, np.full(len(coefs), -1.0)])
        return ((v @ self.products) * v).sum(1) / self.products[-2, -2]


@dataclass(frozen=True)
class Quadratic:
    """G and c, with an empty last row where a design has its intercept: centring has solved for it."""

    G: Array
    c: Array
    scaling: Scaling
    # What this sample adds to the filled-in values, as `Matrix.refilled` takes it.
    moves: Array

    @classmethod
    def of(
        cls, data: Data, moments: Moments, sample: Callable[[], Sample], subtracted_from: Array | None = None
    ) -> "Quadratic | None":
        """None if the moments are a difference, whose larger diagonal is given, that lost its digits."""
        mean, variance = moments.mean_and_variance()
        weight, p = moments.products[-2, -2], len(mean) - 2
        squares = (moments.products.diagonal() if subtracted_from is None else subtracted_from) / weight
        doubtful = (variance < _CANCELLED * squares) & (np.arange(p + 2) != p)
        if doubtful.any():
            rows, weights, columns = sample().rows, sample().weights, np.flatnonzero(doubtful[:p])
            if len(columns):
                mean[columns], variance[columns] = data.matrix.columns(columns).column_moments(rows, weights)
            if subtracted_from is not None and (doubtful[-1] or spread(mean, variance)[columns].any()):
                return None

        shifted = moments.products[-2] / weight
        covariance = moments.products / weight
        covariance -= shifted[:, None] * shifted
        moves = np.zeros(0)
        if len(data.fills):
            (filled, indicators), moves = data.fills.T, data.fill_moves(mean)
            covariance[filled] += moves[:, None] * covariance[indicators]
            covariance[:, filled] += moves * covariance[:, indicators]
            mean[filled] += moves * mean[indicators]
            refilled = covariance.diagonal()[filled]
            if subtracted_from is not None and (refilled < _CANCELLED * variance[filled]).any():
                return None
            variance[filled] = np.where(refilled > 1e-14 * variance[filled], refilled, 0)
        if not data.fit_intercept:
            covariance += mean[:, None] * mean

        scaling = Scaling.learn(data, mean[:p], variance[:p], mean[-1:], variance[-1:])
        scale = np.append(scaling.scale[:p], 0)
        G = covariance[:-1, :-1] * scale
        G *= scale[:, None]
        return cls(G, covariance[-1, :-1] * scale / (scaling.y_scale or np.inf), scaling, moves)

    def null_gradient(self) -> Array:
        """c − Gθ where only the free columns are fitted."""
        free = np.flatnonzero(self.scaling.penalty.free[:-1])
        if not len(free):
            return self.c
        return self.c - solve_semidefinite(self.G[np.ix_(free, free)], self.c[free]) @ self.G[free]

    def certify(self, theta: Array, lams: Array) -> tuple[Array, Array]:
        """The gaps and losses of `certificate.certify`, for θ of shape (problems, columns)."""
        penalty = self.scaling.penalty
        if not self.scaling.y_scale:
            return np.zeros((2, len(lams)))  # type: ignore[return-value]
        free = penalty.negligible(lams.max())
        gradient = self.c - theta @ self.G
        with_y = 1 - theta @ self.c
        squares = with_y - (theta * gradient).sum(1)
        losses = np.maximum(squares, 0)
        if len(chosen := np.flatnonzero(free[:-1])):
            step = solve_semidefinite(self.G[np.ix_(chosen, chosen)], gradient[:, chosen])
            with_y, squares = with_y - step @ self.c[chosen], squares - (step * gradient[:, chosen]).sum(1)
            gradient -= step @ self.G[chosen]
        shrink, conjugate = penalty.dual(gradient[:, None], lams, free)
        bound = np.maximum(shrink * with_y - shrink**2 * squares / 2 - conjugate, 0)
        return np.maximum(losses + 2 * (penalty.value(theta[:, None], lams) - bound), 0), losses
