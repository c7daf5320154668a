"""Times feature selection, criteria, posteriors and robustness: `python -m benchmarks.features`.

Times are process CPU seconds on one thread, after a warm-up call that loads the compiled kernels.
"""

import time
from functools import partial

import numpy as np
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

import shrinkage as sh


def problem(n, p, classes=False, signals=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    y = X[:, :signals] @ np.resize([1.0, -1.0], signals) + rng.logistic(size=n)
    return X, y > 0 if classes else y


def timed(function, warm_up=True):
    if warm_up:
        function()
    start = time.process_time()
    result = function()
    return time.process_time() - start, result


def against_scikit_learn():
    """The same direction, number of features and five folds on both sides."""
    for n, p, size, classes, method in [
        (200, 20, 5, False, "forward"),
        (200, 20, 5, False, "backward"),
        (5000, 50, 5, False, "forward"),
        (200, 20, 5, True, "forward"),
        (200, 20, 5, True, "backward"),
        (5000, 50, 5, True, "forward"),
    ]:
        (X, y), folds = problem(n, p, classes), KFold(5)
        ours, found = timed(partial(sh.select_features, X, y, method, n_features=size, cv=folds))
        peer = SequentialFeatureSelector(
            LogisticRegression(C=1e6) if classes else LinearRegression(),
            n_features_to_select=size,
            direction=method,
            scoring="neg_log_loss" if classes else "neg_mean_squared_error",
            cv=folds,
        )
        theirs, _ = timed(partial(peer.fit, X, y), warm_up=False)
        print(
            f"{method} {'logistic' if classes else 'linear'} {n} x {p}: {ours:.4f} s, "
            f"scikit-learn {theirs:.2f} s, {theirs / ours:.0f}x, "
            f"{np.sum(found.support & peer.support_)} of {size} features shared"
        )


def alone():
    tasks = {}
    for p, signals in [(30, 5), (30, 0), (40, 0)]:
        tasks[f"best subset, cv, 500 x {p}, {signals} signals"] = partial(
            sh.select_features, *problem(500, p, signals=signals), "best"
        )
    tasks["best subset, cv, logistic 500 x 15"] = partial(sh.select_features, *problem(500, 15, True), "best")
    for n, p in [(200, 20), (20000, 100)]:
        linear, labelled, size = problem(n, p), problem(n, p, True), f"{n} x {p}"
        tasks |= {
            f"stability selection {size}": partial(sh.select_features, *linear, "stability"),
            f"lasso by BIC {size}": partial(sh.Lasso(lam="bic").fit, *linear),
            f"logistic by evidence {size}": partial(sh.LogisticRegression(lam="evidence").fit, *labelled),
            f"posterior, ridge {size}": sh.Ridge(lam=0.01).fit(*linear).posterior,
            f"posterior, logistic {size}": sh.LogisticRegression(lam=0.01).fit(*labelled).posterior,
            f"posterior, lasso {size}": sh.Lasso(lam=0.01).fit(*linear).posterior,
            f"robustness, lasso {size}": partial(sh.robustness, sh.Lasso(lam=0.01), *linear),
        }
    for name, task in tasks.items():
        print(f"{name}: {timed(task)[0]:.3f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        against_scikit_learn()
        alone()
