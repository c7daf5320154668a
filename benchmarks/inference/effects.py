"""The coverage and width of `infer`'s intervals, beside an oracle's and the naive refit's.

Each draw has two treatments that depend on the same eight confounders, which are strong for the treatments
and mostly weak for y. The first has an effect and the second has none. Four more columns affect y alone.
The noise grows with the treatments, where the family lets it.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy import stats
from sklearn.base import clone

import shrinkage as sh
from benchmarks.inference.planting import MODELS, draw_target, normal_noise

EFFECTS = np.array([0.3, 0.0])
ON_TREATMENTS = 0.7 / np.sqrt(np.arange(1, 9))
ON_TARGET = np.append(0.3 / np.arange(1, 9), [0.3, -0.3, 0.2, -0.2])


@dataclass(frozen=True)
class Coverage:
    """Shares of 95% intervals that held the truth, each with its Monte Carlo standard error.

    Attributes:
        width: The mean width over that of the fit on the true controls alone.
        null_p_values: Those of the treatment with no effect.
    """

    ours: tuple[float, float]
    oracle: tuple[float, float]
    naive: tuple[float, float]
    width: float
    null_p_values: np.ndarray

    @property
    def uniformity(self) -> float:
        """Kolmogorov and Smirnov's p-value."""
        return float(stats.kstest(self.null_p_values, "uniform").pvalue)


def draw(family, pool, rng, rows, clusters=None):
    """X with the treatments first, y, and the positions of the true controls."""
    X = pool[rng.choice(len(pool), rows, replace=False)]
    true = rng.choice(X.shape[1], len(ON_TARGET), replace=False)
    own = np.column_stack([normal_noise(rng, rows, clusters) for _ in EFFECTS])
    treatments = (X[:, true[:8]] @ ON_TREATMENTS)[:, None] * [1, -1] + own
    eta = treatments @ EFFECTS + X[:, true] @ ON_TARGET
    y = draw_target(family, eta, rng, clusters, np.sqrt(0.5 + np.square(own).mean(1) / 2))
    return np.column_stack([treatments, X]), y, true + 2


def naive(model, X, y):
    """A cross-validated lasso that keeps the treatments, and the classical table of its refit."""
    factors = np.append([0, 0], np.ones(X.shape[1] - 2))
    coef = clone(model).set_params(cv=3, penalty_factor=factors, tol=1e-3).fit(X, y).coef_
    return sh.infer(clone(model).set_params(lam=0), X[:, np.ravel(coef) != 0], y, of=[0, 1])


def coverage(family, pool, rows, draws, cluster_size=None, naive_draws=0, seed=0) -> Coverage:
    rng, model = np.random.default_rng(seed), MODELS[family]
    clusters = None if cluster_size is None else np.arange(rows) // cluster_size
    tables = {"ours": [], "oracle": [], "naive": []}
    for number in range(draws):
        X, y, true = draw(family, pool, rng, rows, clusters)
        tables["ours"].append(sh.infer(model, X, y, [0, 1], clusters))
        # So few columns are all kept.
        tables["oracle"].append(sh.infer(model, X[:, [0, 1, *true]], y, [0, 1], clusters))
        if number < naive_draws:
            with suppress(sh.InputError):  # Its refit may separate the classes.
                tables["naive"].append(naive(model, X, y))
    ends = {name: np.array([(t["lower"], t["upper"]) for t in own]) for name, own in tables.items()}
    width = np.diff(ends["ours"], axis=1).mean() / np.diff(ends["oracle"], axis=1).mean()
    null = np.array([table["p_value"][1] for table in tables["ours"]])
    return Coverage(*map(_share_covered, ends.values()), float(width), null)


def _share_covered(ends):
    """The error is over draws, since the two intervals of one are not independent."""
    if not len(ends):
        return np.nan, np.nan
    covered = ((ends[:, 0] <= EFFECTS) & (ends[:, 1] >= EFFECTS)).mean(1)
    return float(covered.mean()), float(stats.sem(covered))
