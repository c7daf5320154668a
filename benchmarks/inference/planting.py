"""Real correlated columns, and targets with effects that are planted in them."""

from pathlib import Path

import numpy as np
from scipy import special, stats

import shrinkage as sh
from benchmarks.datasets import DATASETS

# The parameters are given, since estimating them would take most of the simulation's time.
MODELS = {
    "gaussian": sh.Lasso(),
    "huber": sh.HuberRegression(l1_ratio=1, threshold=1.3),
    "logistic": sh.LogisticRegression(l1_ratio=1),
    "poisson": sh.PoissonRegression(l1_ratio=1),
    "negative_binomial": sh.NegativeBinomialRegression(l1_ratio=1, dispersion=0.5),
    "gamma": sh.GammaRegression(l1_ratio=1),
    "tweedie": sh.TweedieRegression(l1_ratio=1),
    "cox": sh.CoxRegression(l1_ratio=1),
}
# The share of a noise's variance that a cluster's rows have in common.
WITHIN = 0.3


def real_columns(name: str, folder: Path) -> np.ndarray:
    """Standardised columns: mouse genotypes at every 10th marker, or Ames houses' numbers and indicators."""
    X, _ = DATASETS[name].read(folder)
    X = X[:, :10_000:10] if name == "mice" else X[:, (np.median(X, 0) != X).mean(0) > 0.02]
    return ((X - X.mean(0)) / X.std(0)).clip(-4, 4)


def chained_columns(rows: int, columns: int, correlation: float = 0.7) -> np.ndarray:
    """Normal columns, each correlated with the one before, for where the public data are absent."""
    steps = np.abs(np.arange(columns)[:, None] - np.arange(columns))
    return np.random.default_rng(0).normal(size=(rows, columns)) @ np.linalg.cholesky(correlation**steps).T


def normal_noise(rng, n, clusters=None):
    """Standard normal in each row, and correlated within clusters."""
    own = rng.normal(size=n)
    return (
        own
        if clusters is None
        else np.sqrt(1 - WITHIN) * own + np.sqrt(WITHIN) * rng.normal(size=n)[clusters]
    )


def draw_target(family, eta, rng, clusters=None, spread=None, exposure=1.0):
    """y with exactly this η in each row. `spread` scales the noise, where the family lets it vary.

    Rows of a cluster share their noise through a normal copula, which leaves each row's own model true.
    """
    n = len(eta)
    spread = np.ones(n) if spread is None else spread
    u, mean = special.ndtr(normal_noise(rng, n, clusters)), np.exp(eta) * exposure
    match family:
        case "gaussian":
            return eta + spread * special.ndtri(u)
        case "huber":
            return eta + 0.8 * spread * special.stdtrit(3, u)
        case "logistic":
            return u < special.expit(eta)
        case "poisson" | "negative_binomial":
            k = (4 if family == "poisson" else 2) / spread**2
            return stats.nbinom.ppf(u, k, k / (k + mean))
        case "gamma":
            shape = 2 * exposure / spread**2
            return special.gammaincinv(shape, u) * mean / shape
        case "tweedie":
            claims = exposure * np.exp(eta / 2) / spread**2
            return rng.gamma(2 * stats.poisson.ppf(u, claims), mean / claims / 2)
        case "cox":
            time, censored = -np.log(u) / mean, rng.exponential(3, n)
            return np.column_stack([np.minimum(time, censored), time < censored])
    raise ValueError(family)
