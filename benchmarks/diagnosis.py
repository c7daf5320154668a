"""How often `diagnose` is right, and what it costs: python -m benchmarks.diagnosis [FIRST_SEED COUNT]

The truth of a problem is measured on 4,000 fresh rows. The model's risk there is set against the least
that a remedy reaches, with hindsight: any `lam`, the target's own degree, or the lasso. A model
that no remedy betters by 5% is good; one that a remedy betters by 20% is underfit or overfit, as that
remedy frees or stiffens it. A problem in between has no one right answer and is only counted.
"""

import sys
import time
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from math import comb
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.preprocessing import PolynomialFeatures

import shrinkage as sh
from shrinkage.analysis.diagnosis.diagnose import diagnose

FRESH_ROWS = 4000
GOOD_WITHIN, BAD_BEYOND = 0.05, 0.20
SHAPES = ("linear", "linear", "wide", "curve", "curve", "products", "noise", "table")


@dataclass(frozen=True)
class Problem:
    shape: str
    model: Any
    X: Any
    y: Any
    truth: str | None


def problem(seed: int) -> Problem:
    rng = np.random.default_rng(seed)
    shape, outputs = SHAPES[seed % len(SHAPES)], int(rng.choice([0, 0, 0, 1, 1, 3]))
    n = int(np.exp(rng.uniform(np.log(60 if outputs else 15), np.log(20_000 if seed % 5 == 0 else 600))))
    n = min(n, 200) if shape == "wide" else n
    true_degree = int({"curve": rng.integers(1, 6), "products": rng.integers(2, 4)}.get(shape, 1))
    sizes = {"wide": n * rng.uniform(0.6, 3), "curve": rng.integers(1, 3), "products": rng.integers(2, 9)}
    p = int(sizes.get(shape, max(1, min(60, n * rng.uniform(0.02, 0.7)))))
    Z = _features(rng, n + FRESH_ROWS, p, shape)
    signal = np.column_stack([_signal(rng, Z, shape, true_degree) for _ in range(max(outputs, 1))])
    X: Any = Z
    if shape == "table":
        levels = rng.integers(0, count := int(np.clip(n // 8, 2, 25)), len(Z))
        signal += 0.6 * rng.normal(size=(count, signal.shape[1]))[levels]
        X = pl.DataFrame(Z).with_columns(kind=pl.Series([f"k{level}" for level in levels]))
    if outputs:
        scores = signal * rng.uniform(0.7, 3.5)
        scores = np.column_stack([0 * scores, scores]) if outputs == 1 else scores
        y = (scores + rng.gumbel(size=scores.shape)).argmax(1)
    else:
        y = signal[:, 0] + np.exp(rng.uniform(np.log(0.15), np.log(2.5))) * rng.normal(size=len(Z))

    degree = 1
    if shape in ("curve", "products"):
        degree = int(rng.choice([1, max(true_degree - 1, 1), true_degree, true_degree + rng.integers(2, 7)]))
        while comb(p + degree, p) > 200:
            degree -= 1
    l1_ratio, family = float(rng.choice([0, 0, 0.5, 1])), ("gaussian", "binomial", "", "multinomial")[outputs]
    model = (sh.LogisticRegression if outputs else sh.ElasticNet)(l1_ratio=l1_ratio, degree=degree)
    lams, risks = _risks(X, y, n, degree, family, l1_ratio)
    tiny = lams[-1] / 10 if outputs or rng.random() < 0.5 else 0.0
    choices = ["cv", lams[risks.argmin()], lams[rng.integers(0, 25 if l1_ratio == 0 else 6)], tiny]
    model.set_params(lam=choices[rng.integers(len(choices))])

    fitted = clone(model).fit(X[:n], y[:n])
    own = _risk(fitted.model_.linear_predictor(X[n:]), y[n:], family)
    of_lam = "overfit" if lams[risks.argmin()] > fitted.lam_ else "underfit"
    gains = [(1 - risks.min() / own, of_lam)]
    least = risks.min()
    if degree != true_degree:
        least = min(least, _risks(X, y, n, true_degree, family, l1_ratio)[1].min())
        gains.append((1 - least / risks.min(), "underfit" if degree < true_degree else "overfit"))
    elif degree == 1 and l1_ratio < 1:
        least = min(least, _risks(X, y, n, 1, family, 1.0)[1].min())
        gains.append((1 - least / risks.min(), "overfit"))
    gain, side = max(gains)
    truth = "good" if least > (1 - GOOD_WITHIN) * own else side if gain > BAD_BEYOND else None
    return Problem(shape, model, X[:n], y[:n], truth)


def _features(rng: np.random.Generator, n: int, p: int, shape: str) -> Any:
    if shape == "curve" or rng.random() < 0.25:
        return rng.uniform(-1.7, 1.7, (n, p))
    shared = rng.choice([0, 0.3, 0.6])
    return np.sqrt(1 - shared) * rng.normal(size=(n, p)) + np.sqrt(shared) * rng.normal(size=(n, 1))


def _signal(rng: np.random.Generator, Z: Any, shape: str, degree: int) -> Any:
    """With a standard deviation of 1, unless the target is noise."""
    p = Z.shape[1]
    if shape == "noise":
        return np.zeros(len(Z))
    if shape == "curve":
        signal = sum(np.polynomial.legendre.legval(x / 1.7, rng.normal(size=degree + 1)) for x in Z.T)
    else:
        signal = Z @ (rng.normal(size=p) * (np.arange(p) < rng.choice([3, 10, p])))
    if shape == "products":
        products = [Z[:, rng.integers(0, p, degree)].prod(1) for _ in range(rng.integers(1, 6))]
        signal = signal / signal.std() + rng.normal(size=len(products)) @ np.array(products)
    return (signal - signal.mean()) / signal.std()


def _risks(X: Any, y: Any, n: int, degree: int, family: str, l1_ratio: float) -> tuple[Any, Any]:
    """Each `lam` of a path on the first n rows, and its risk on the others."""
    if isinstance(X, pl.DataFrame):
        matrix = sh.Ridge(1.0).fit(X[:n], y[:n]).model_.features(X)
    else:
        matrix = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    path = sh.fit_path(X[:n] if degree == 1 else matrix[:n], y[:n], family, l1_ratio)
    deeper = np.geomspace(path.lams[0], path.lams[-1] / 30, 100)
    path = sh.fit_path(X[:n] if degree == 1 else matrix[:n], y[:n], family, l1_ratio, deeper)
    etas = (matrix[n:] @ path.coef(i).T + path.intercepts[i] for i in range(len(deeper)))
    return deeper, np.array([_risk(eta, y[n:], family) for eta in etas])


def _risk(eta: Any, y: Any, family: str) -> float:
    if family == "gaussian":
        return float(np.mean((y - eta[:, 0]) ** 2))
    eta = np.column_stack([0 * eta, eta]) if family == "binomial" else eta
    return float(np.mean(np.logaddexp.reduce(eta, 1) - eta[np.arange(len(y)), y]))


def outcomes(seeds: Iterable[int]) -> Iterator[tuple[Problem, str]]:
    """Each problem with its verdict."""
    for seed in seeds:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", sh.DataWarning)  # Fresh rows may have new levels.
            case = problem(seed)
        # The truth is only about underfitting and overfitting.
        yield case, diagnose(case.model, case.X, case.y).verdict.replace("no signal", "good")


def accuracy(seeds: range) -> None:
    counts = Counter((case.truth, verdict) for case, verdict in outcomes(seeds))
    verdicts = ("underfit", "good", "overfit")
    print(f"{'truth':12}", *(f"{verdict:>9}" for verdict in verdicts))
    for truth in (*verdicts, None):
        print(f"{truth or 'in between':12}", *(f"{counts[truth, verdict]:9}" for verdict in verdicts))
    right = sum(counts[verdict, verdict] for verdict in verdicts)
    known = sum(count for (truth, _), count in counts.items() if truth)
    print(f"Right on {right} of {known} problems with a known truth: {right / known:.1%}\n")


def _seconds(work: Any) -> float:
    """The least processor time of a few runs, the first of which may compile."""
    times: list[float] = []
    while len(times) < 2 or (sum(times[1:]) < 0.3 and len(times) < 7):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def cost() -> None:
    print("Cost in cross-validations (a fit with lam='cv'), on a straight and a curved target")
    rng = np.random.default_rng(0)
    for n, p in ((30, 3), (100, 5), (1000, 20), (20_000, 50), (200, 2000)):
        X = rng.normal(size=(n, p))
        straight = X[:, :3].sum(1) + rng.normal(size=n)
        for kind in (sh.Ridge, sh.Lasso, sh.LogisticRegression):
            cells = []
            for y in (straight, straight + 1.5 * X[:, 0] * X[:, 1]):
                y = y > 0 if kind is sh.LogisticRegression else y
                one = _seconds(partial(kind(n_jobs=1).fit, X, y))
                ours = _seconds(partial(diagnose, kind(0.01, n_jobs=1), X, y))
                cells.append(f"{ours / one:5.1f} ({1e3 * ours:5.0f} ms)")
            print(f"{n:6,} x {p:<5,} {kind.__name__:18}", *cells)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:] or (10_000, 320))
    accuracy(range(first, first + count))
    cost()
