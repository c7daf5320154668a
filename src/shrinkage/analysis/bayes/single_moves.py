"""Moves of one coefficient at a time, for a logistic lasso that has few rows for each.

There the posterior is far from its normal approximation, so the sampler's joint step is short. Given
the other classes, class k is a binary model of η_k − log Σ_{j≠k} e^η_j.
"""

import numpy as np

from shrinkage.analysis.bayes.mode import Mode
from shrinkage.arrays import Array
from shrinkage.kernels.metropolis import logistic_moves

# The best scale of a random walk in one dimension is 2.4 standard deviations, and the curvature at
# the mode understates those by up to a few times.
_STEPS = 1.5, 5.0


class SingleMoves:
    def __init__(self, mode: Mode) -> None:
        problem, self.chosen = mode.training.problem, mode.information.chosen
        used, self.loss = self.chosen[0], problem.loss
        self.columns = np.ascontiguousarray(problem.design.rows_in(slice(0, problem.design.shape[0])).T[used])
        self.rates = mode.count * mode.lam * problem.penalty.l1[used]
        self.weights = mode.count * self.loss.weights
        eta = (mode.theta[:, used] @ self.columns)[None]
        curvature = mode.count * self.loss.evaluate(eta).curvature.diagonal[0] @ self.columns.T**2
        self.widths = 1 / np.sqrt(curvature + self.rates**2 / 2)

    def __call__(self, flat: Array, rng: np.random.Generator) -> Array:
        theta = flat.reshape(self.widths.shape).copy()
        eta = theta @ self.columns + (0 if self.loss.offset is None else self.loss.offset)
        steps = self.widths * rng.uniform(*_STEPS, theta.shape) * rng.standard_normal(theta.shape)
        slack = rng.standard_exponential(theta.shape)
        for k, y in enumerate(self.loss.y):
            others = np.logaddexp.reduce(np.delete(eta, k, 0)) if len(eta) > 1 else 0
            eta[k] -= others
            logistic_moves(self.columns, y, self.weights, eta[k], theta[k], self.rates, steps[k], slack[k])
            eta[k] += others
        if len(theta) > 1:  # Nothing holds what free coefficients have in common, so it is kept at zero.
            theta -= theta.mean(0) * (self.rates == 0)
        return theta.ravel()
