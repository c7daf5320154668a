"""The benchmarks' judge, against closed forms and scikit-learn."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from reference import Objective
from sklearn.linear_model import LogisticRegression

sys.path.insert(0, str(Path(__file__).parents[1]))  # the benchmarks are not part of the installed package

from benchmarks.judge import judge
from benchmarks.problem import pose
from benchmarks.race import verdict
from benchmarks.tables import speed_up
from benchmarks.workloads import Recipe


def orthogonal(l1_ratio):
    """A problem with XᵀX = n·I, and its exact path: each column's own fit, thresholded and shrunk."""
    rng = np.random.default_rng(0)
    draws = rng.standard_normal((60, 6))
    X = np.linalg.qr(draws - draws.mean(axis=0))[0] * np.sqrt(60)
    problem = pose(X, X @ np.arange(6) + rng.standard_normal(60), "gaussian", l1_ratio, rng)
    z, lams = X.T @ problem.y / 60, problem.lams[:, None]
    return problem, np.sign(z) * np.maximum(np.abs(z) - lams * l1_ratio, 0) / (1 + lams * (1 - l1_ratio))


@pytest.mark.parametrize("l1_ratio", [0.0, 0.5, 1.0])
def test_gap_is_zero_at_the_closed_form_and_bounds_the_excess_elsewhere(l1_ratio):
    problem, exact = orthogonal(l1_ratio)
    best, gaps = judge(problem, exact, np.zeros(100))
    np.testing.assert_allclose(gaps, 0, atol=1e-10)
    # At the optimum the objective is the null loss, 1/2, less (1 + lam·(1 − l1_ratio))·‖θ‖²/2.
    np.testing.assert_allclose(best, 1 - (1 + problem.lams * (1 - l1_ratio)) * (exact**2).sum(axis=1))
    worse, gaps = judge(problem, exact + 0.01, np.full(100, 0.1))
    assert np.all(worse > best)
    assert np.all(gaps >= worse - best - 1e-10)


@pytest.mark.parametrize("words", [0, 5])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_gap_is_tiny_at_a_tight_logistic_fit_and_bounds_the_excess_elsewhere(family, words):
    problem = replace(Recipe(300, 8, family, 0.0, words=words)(), lams=np.array([0.05]))
    model = LogisticRegression(C=1 / (0.05 * 300), solver="newton-cg", tol=1e-10).fit(problem.X, problem.y)
    best, gap = judge(problem, model.coef_, model.intercept_)
    np.testing.assert_allclose(gap, 0, atol=1e-10)
    worse, gap = judge(problem, 0.9 * model.coef_, 0.9 * model.intercept_)
    assert gap >= worse - best > 1e-5


def test_a_short_path_does_not_count_as_the_fastest():
    problem, exact = orthogonal(1.0)
    short = {"status": "ok", "seconds": 0.1} | verdict(problem, exact[:40], np.zeros(40), ())
    whole = {"status": "ok", "seconds": 6.0} | verdict(problem, exact, np.zeros(100), ())
    assert speed_up({"results": {"ours": {"status": "ok", "seconds": 2.0}, "a": short, "b": whole}}) == 3


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("l1_ratio", [0.5, 1.0])
@pytest.mark.parametrize(
    ("family", "size"), [("poisson", 1), ("cox", 1), ("multigaussian", 1), ("gaussian", 2), ("binomial", 2)]
)
def test_gap_is_tiny_at_a_convex_solvers_optimum_and_bounds_the_excess_elsewhere(family, size, l1_ratio):
    problem = Recipe(50, 8, family, l1_ratio, k=4, group_size=size)()
    groups = np.arange(8) // size
    objective = Objective(problem.X, problem.y, family, l1_ratio, standardize=False, feature_groups=groups)
    assert np.abs(objective.optimum(problem.lams[0] * 1.01)[0]).max() < 1e-6
    problem = replace(problem, lams=problem.lams[20:21])
    coef, intercept = objective.optimum(problem.lams[0])
    best, gap = judge(problem, coef, intercept)
    np.testing.assert_allclose(best, objective.value(coef, intercept, problem.lams[0]) / objective.null)
    np.testing.assert_allclose(gap, 0, atol=1e-4)
    worse, gap = judge(problem, 0.9 * coef, intercept)
    assert gap >= worse - best > 1e-5
