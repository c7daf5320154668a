"""Model-X knockoffs (Candès, Fan, Janson and Lv), as the rival of `select_features(fdr=)`.

They are Gaussian, with the minimum-variance construction of Spector and Janson, which has more power on
correlated columns than the usual ones. The statistic is the difference of cross-validated lasso coefficients.
"""

import numpy as np
from sklearn.base import clone
from sklearn.covariance import ledoit_wolf


class Knockoffs:
    """Learns the columns' covariance from `pool`, which has more rows than any one sample."""

    def __init__(self, pool):
        self.mean, sigma = pool.mean(0), ledoit_wolf(pool)[0]
        s = _least_variance(sigma)
        self.pull = np.linalg.solve(sigma, np.diag(s))
        self.root = np.linalg.cholesky(2 * np.diag(s) - s[:, None] * self.pull)

    def select(self, model, X, y, fdr, rng):
        """A mask of the columns that the knockoff+ filter keeps."""
        copies = X - (X - self.mean) @ self.pull + rng.normal(size=X.shape) @ self.root.T
        coef = clone(model).set_params(cv=5, tol=1e-3).fit(np.hstack([X, copies]), y).coef_
        ours, theirs = np.abs(coef).reshape(2, -1)
        W = ours - theirs
        passing = (t for t in np.sort(np.abs(W[W != 0])) if 1 + (-t >= W).sum() <= fdr * (t <= W).sum())
        return next(passing, np.inf) <= W


def _least_variance(sigma):
    """The s that minimises tr((2Σ − S)⁻¹) + Σ 1/s, by coordinate descent."""
    s = np.full(len(sigma), np.linalg.eigvalsh(sigma)[0])
    for _ in range(5):
        inverse = np.linalg.inv(2 * sigma - np.diag(s))
        for j in range(len(s)):
            column = inverse[j].copy()
            norm = np.linalg.norm(column)
            step = (1 - s[j] * norm) / (norm + column[j])
            s[j] += step
            inverse += np.outer(column, column * (step / (1 - step * column[j])))
    return s
