"""Least squares from one pass over X: the weighted cross-products of (x, 1, y).

The loss is 1/2 − cᵀθ + θᵀGθ/2 in the solvers' units, so solving, certifying and scoring need
nothing else. A fold's training moments are the total less its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkage.arrays import Array, DenseOrSparse, to_dense
from shrinkage.problem.certificate import solve_semidefinite
from shrinkage.problem.data import Data, Sample
from shrinkage.problem.formulation import Formulation
from shrinkage.problem.scaling import Scaling, spread

# A variance under this share of the squares it was subtracted from has lost too many digits.
_CANCELLED = 1e-6


@dataclass(frozen=True)
class Moments:
    """Σ w·aaᵀ for a = (x, 1, y) − origin, under the weights of `Data.everything`."""

    products: DenseOrSparse
    origin: Array
    outputs: int = 1

    @property
    def one(self) -> int:
        """The position of the constant, which is also the number of columns."""
        return len(self.origin) - self.outputs - 1

    @staticmethod
    def origin_of(data: Data, sample: Sample) -> Array:
        row = sample.rows[sample.weights.argmax()]
        return np.concatenate([data.matrix.origin(row), [0], data.y[:, row]])

    @classmethod
    def of(cls, data: Data, rows: Array, weights: Array, origin: Array) -> "Moments":
        return cls.of_each(data, [(rows, weights)], origin)[0]

    @classmethod
    def of_each(cls, data: Data, parts: list[tuple[Array, Array]], origin: Array) -> list["Moments"]:
        """The moments of each (sorted rows, weights)."""
        p, given = data.matrix.shape[1], []
        for rows, weights in parts:
            extra = np.ones((1 + len(data.y), len(rows)))
            np.subtract(data.y.take(rows, 1), origin[p + 1 :, None], out=extra[1:])
            given.append((rows, weights, extra))
        with np.errstate(all="ignore"):
            found = data.matrix.cross_products_of_each(given, origin[:p])
        for products in found:
            data.matrix.check_finite(products.diagonal())
        return [cls(products, origin, len(data.y)) for products in found]

    @classmethod
    def of_sample(cls, data: Data, sample: Sample) -> "Moments":
        return cls.of(data, sample.rows, sample.weights, cls.origin_of(data, sample))

    @property
    def sums(self) -> Array:
        """Σ w·a."""
        return self.products[self.one]

    @property
    def weight(self) -> float:
        return float(self.products[self.one, self.one])

    @property
    def indicators(self) -> Array:
        """The columns whose origin must stay at 0, so that their products stay sparse."""
        return np.zeros(0, np.intp)

    def mean_and_variance(self) -> tuple[Array, Array]:
        weight = self.weight
        shifted = self.sums / weight
        return self.origin + shifted, self.products.diagonal() / weight - shifted * shifted

    def filled(self, data: Formulation, mean: Array, variance: Array) -> tuple[Array, Array, Array]:
        """These rows' `fill_moves`, and their means and variances once those are made."""
        if not len(data.fills):
            return np.zeros(0), mean, variance
        (filled, indicators), moves = data.fills.T, data.fill_moves(mean)
        weight, mean, variance = self.weight, mean.copy(), variance.copy()
        shifted = self.sums / weight

        def covariance(first: Array, second: Array) -> Array:
            return self.products[first, second] / weight - shifted[first] * shifted[second]

        refilled = covariance(filled, filled) + moves * (
            2 * covariance(filled, indicators) + moves * covariance(indicators, indicators)
        )
        mean[filled] += moves * mean[indicators]
        variance[filled] = np.where(refilled > 1e-14 * variance[filled], refilled, 0)
        return moves, mean, variance

    def scaling(self, data: Formulation, mean: Array, variance: Array) -> Scaling:
        p = self.one
        return Scaling.learn(data, mean[:p], variance[:p], mean[p + 1 :], variance[p + 1 :])

    def squared_error(self, coefs: Array, centre: Array, level: Array) -> Array:
        """The mean of ‖y − level − coefs·(x − centre)‖², for (problems, outputs, columns) coefs."""
        one, level = self.one, level.reshape(len(level), -1)
        coefs = coefs.reshape(*level.shape, -1)
        constants = level - self.origin[one + 1 :] + coefs @ (self.origin[:one] - centre)
        v, of_x, of_y = np.concatenate([coefs, constants[..., None]], 2), slice(one + 1), slice(one + 1, None)
        weighted = (v.reshape(-1, one + 1) @ self.products[of_x, of_x]).reshape(v.shape)
        weighted -= 2 * to_dense(self.products[of_y, of_x])
        squares = np.vecdot(weighted.reshape(len(v), -1), v.reshape(len(v), -1))
        return (squares + self.products.diagonal()[of_y].sum()) / self.weight


@dataclass(frozen=True)
class Quadratic:
    """G and c, with an empty last row where a design has its intercept: centring has solved for it.

    With several targets, c has a row for each. G is an array, or a `LevelHessian` that stands for one.
    """

    G: Any
    c: Array
    scaling: Scaling
    # What this sample adds to the filled-in values, as `Matrix.refilled` takes it.
    moves: Array

    @classmethod
    def of(
        cls, data: Data, moments: Moments, sample: Callable[[], Sample], subtracted_from: Array | None = None
    ) -> "Quadratic | None":
        """Builds the problem, or gives None if the moments are a difference that has lost its digits.

        `subtracted_from` is then the diagonal of the larger moments.
        """
        mean, variance = moments.mean_and_variance()
        p, weight = moments.one, moments.weight
        squares = (moments.products.diagonal() if subtracted_from is None else subtracted_from) / weight
        doubtful = variance < _CANCELLED * squares
        doubtful[p] = False
        if doubtful.any():
            rows, weights, columns = sample().rows, sample().weights, np.flatnonzero(doubtful[:p])
            if len(columns):
                mean[columns], variance[columns] = data.matrix.columns(columns).column_moments(rows, weights)
            if subtracted_from is not None and (doubtful[p:].any() or spread(mean, variance)[columns].any()):
                return None

        quadratic = cls.from_moments(data, moments, mean, variance)
        if subtracted_from is None or not len(filled := data.fills[:, 0]):
            return quadratic
        return (
            None if (quadratic.scaling.sd[filled] ** 2 < _CANCELLED * variance[filled]).any() else quadratic
        )

    @classmethod
    def from_moments(cls, data: Formulation, moments: Moments, mean: Array, variance: Array) -> "Quadratic":
        """Builds the problem. `mean` and `variance` are those of the moments, or more exact ones."""
        p, weight = moments.one, moments.weight
        moves, mean, variance = moments.filled(data, mean, variance)
        shifted, covariance = moments.sums / weight, moments.products / weight
        covariance -= shifted[:, None] * shifted
        if len(moves):
            filled, indicators = data.fills.T
            covariance[filled] += moves[:, None] * covariance[indicators]
            covariance[:, filled] += moves * covariance[:, indicators]
        if not data.fit_intercept:
            covariance += mean[:, None] * mean

        scaling = moments.scaling(data, mean, variance)
        scale = np.append(scaling.scale[:p], 0)
        G = covariance[: p + 1, : p + 1] * scale
        G *= scale[:, None]
        c = covariance[p + 1 :, : p + 1] * scale / (scaling.y_scale or np.inf)
        return cls(G, c if moments.outputs > 1 else c[0], scaling, moves)

    def hessian(self, active: Array) -> Array:
        """The Hessian in the coefficients marked by `active`, (outputs, columns), intercepts included."""
        outputs, at = np.nonzero(active)
        H, intercepts = self.G[np.ix_(at, at)], np.flatnonzero(at == len(self.G) - 1)
        H[intercepts, intercepts] = 1
        return H * (outputs[:, None] == outputs)

    def null_gradient(self) -> Array:
        """c − Gθ where only the free columns are fitted."""
        free = np.flatnonzero(self.scaling.penalty.free[:-1])
        if not len(free):
            return self.c
        return self.c - solve_semidefinite(self.G[np.ix_(free, free)], self.c[..., free]) @ self.G[free]

    def certify(self, theta: Array, lams: Array) -> tuple[Array, Array]:
        """The gaps and losses of `certificate.certify`, for θ of shape (problems, *c.shape)."""
        penalty, C = self.scaling.penalty, np.atleast_2d(self.c)
        if not self.scaling.y_scale:
            return np.zeros(len(lams)), np.zeros(len(lams))
        theta = theta.reshape(len(lams), *C.shape)
        free = penalty.unpenalised(lams.max(), theta)
        gradient = C - (theta.reshape(-1, len(self.G)) @ self.G).reshape(theta.shape)
        flat = theta.reshape(len(lams), -1)
        with_y = 1 - flat @ C.ravel()
        squares = with_y - np.vecdot(flat, gradient.reshape(flat.shape))
        losses = np.maximum(squares, 0)
        if len(active := free[:-1].nonzero()[0]):
            step = solve_semidefinite(self.G[np.ix_(active, active)], gradient[..., active])
            with_y -= (step * C[:, active]).sum((1, 2))
            squares -= (step * gradient[..., active]).sum((1, 2))
            gradient -= step @ self.G[active]
        shrink, conjugate = penalty.dual(gradient, lams, free)
        bound = np.maximum(shrink * with_y - shrink**2 * squares / 2 - conjugate, 0)
        return np.maximum(losses + 2 * (penalty.value(theta, lams) - bound), 0), losses
