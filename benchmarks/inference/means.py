"""How often `predict_interval(noise=False)` holds the true mean, with effects planted in made-up columns."""

import numpy as np
from scipy.special import expit
from sklearn.base import clone, is_classifier

import shrinkage as sh

LEVEL, NEW_ROWS, CORRELATION = 0.9, 200, 0.5
SHAPES = [(300, 20), (1500, 40), (200, 150)]
# For each shape, the coefficients: a few large, a long tail, or all near the noise.
EFFECTS = {
    "few": lambda rows, columns: 0.5 * (np.arange(columns) < 3),
    "tail": lambda rows, columns: 0.6 / np.arange(1, columns + 1),
    "faint": lambda rows, columns: 1.5 / np.sqrt(rows) * (np.arange(columns) < 30),
}
MODELS = {
    "lasso, cv": sh.Lasso(cv=5),
    "lasso, 1se": sh.Lasso("1se", cv=5),
    "lasso, bic": sh.Lasso("bic"),
    "ridge, cv": sh.Ridge(cv=5),
    "ridge, 1se": sh.Ridge("1se", cv=5),
    "logistic lasso, 1se": sh.LogisticRegression("1se", l1_ratio=1, cv=5),
    "logistic ridge, cv": sh.LogisticRegression(cv=5),
    "Poisson elastic net, cv": sh.PoissonRegression(l1_ratio=0.5, cv=5),
    "Cox lasso, bic": sh.CoxRegression("bic", l1_ratio=1),
    "additive": sh.AdditiveRegressor(cv=None),
    "additive logistic": sh.AdditiveClassifier(cv=None),
}


def _target_and_mean(model, eta, rows, rng):
    if is_classifier(model):
        return rng.random(rows) < expit(eta[:rows]), expit(eta)
    if isinstance(model, sh.PoissonRegression):
        return rng.poisson(np.exp(eta[:rows])), np.exp(eta)
    if isinstance(model, sh.CoxRegression):
        times = rng.exponential(np.exp(-eta[:rows]))
        return np.column_stack([times.clip(max=1.5), times < 1.5]), np.exp(eta - eta[:rows].mean())
    return eta[:rows] + rng.normal(size=rows), eta


def held(model, effects: str, rows: int, columns: int, draws: int) -> float:
    """The share of new rows, over all draws, whose mean is within its interval.

    An additive model's truth also has a curve and a surface.
    """
    rng, shares = np.random.default_rng(0), []
    root = np.linalg.cholesky(CORRELATION ** np.abs(np.subtract.outer(*2 * [np.arange(columns)])))
    for _ in range(draws):
        X = rng.normal(size=(rows + NEW_ROWS, columns)) @ root.T
        eta = X @ (rng.permutation(EFFECTS[effects](rows, columns)) * rng.choice([-1, 1], columns))
        if "pairs" in model.get_params():
            eta += 0.5 * np.sin(2 * X[:, 0]) + 0.5 * np.tanh(X[:, 1]) * np.tanh(X[:, -1])
        y, mean = _target_and_mean(model, eta, rows, rng)
        low, high = clone(model).fit(X[:rows], y).predict_interval(X[rows:], LEVEL, noise=False)
        shares.append(np.mean((low <= mean[rows:]) & (mean[rows:] <= high)))
    return float(np.mean(shares))
