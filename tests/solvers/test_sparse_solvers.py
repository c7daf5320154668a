"""Sparse Newton and dual ascent, on matrices with rare, repeated and ever-present words, as text has."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import Objective, make

import shrinkage as sh
from shrinkage.solvers.sparse_newton import SparseNewton

L1_RATIOS = {"sparse_newton": 1.0, "dual_ascent": 0.0}


def words(n=300, p=400, seed=0):
    """Zipf's counts in texts of uneven length, and a target that some of the commoner words decide."""
    rng = np.random.default_rng(seed)
    X = rng.poisson(rng.lognormal(size=(n, 1)) * 3 / np.arange(1.0, p + 1)).astype(float)
    X[:, -1], X[:, -2], X[:, -3] = X[:, 200], X[:, 201] + X[:, 202], 0
    X[:, 0] = 1 + (rng.random(n) < 0.1)
    score = X[:, 5:45] @ rng.normal(size=40)
    return X, score / score.std() + 0.5 * rng.normal(size=n)


def worst_gap(path, objective):
    return max(objective.gap(path.coef(i), path.intercepts[i], lam) for i, lam in enumerate(path.lams))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize(("method", "l1_ratio"), [*L1_RATIOS.items(), ("sparse_newton", 0.5)])
def test_each_solver_alone_reaches_the_gap(method, l1_ratio, family, standardize, fit_intercept):
    X, y = words()
    y = y if family == "gaussian" else (y > 0).astype(float)
    weights = np.random.default_rng(1).integers(0, 4, len(y)).astype(float)
    options = {"standardize": standardize, "fit_intercept": fit_intercept, "sample_weight": weights}
    lams = np.geomspace(0.05, 0.005, 6) * (1 if l1_ratio else 30)
    path = sh.fit_path(sp.csr_array(X), y, family, l1_ratio, lams, force=(method,), **options)
    assert path.solvers == ("working_set", method)
    objective, dense = (
        Objective(X, y, family, l1_ratio, **options),
        sh.fit_path(X, y, family, l1_ratio, lams, **options),
    )
    for i, lam in enumerate(lams):
        found, best = (objective.value(each.coef(i), each.intercepts[i], lam) for each in (path, dense))
        assert found - best <= 1e-6 * objective.null
    assert not fit_intercept or worst_gap(path, objective) <= 1e-4


@pytest.mark.parametrize(("method", "l1_ratio"), L1_RATIOS.items())
def test_an_offset_and_uneven_factors_give_the_dense_solution(method, l1_ratio):
    X, y = words()
    rng = np.random.default_rng(2)
    factors = rng.uniform(0.5, 2, X.shape[1])
    factors[7], factors[8] = np.inf, 1 - l1_ratio
    options = {"offset": rng.normal(size=len(y)), "penalty_factor": factors, "tol": 1e-9}
    options["lams"] = [0.05 if l1_ratio else 1.0]
    counts = rng.poisson(np.exp(np.tanh(y)))
    found = sh.fit_path(sp.csc_array(X), counts, "poisson", l1_ratio, force=(method,), **options)
    dense = sh.fit_path(X, counts, "poisson", l1_ratio, **options)
    assert found.solvers == ("working_set", method)
    np.testing.assert_allclose(
        X @ found.coefs[0] + found.intercepts[0], X @ dense.coefs[0] + dense.intercepts[0], atol=1e-4
    )


@pytest.mark.parametrize(("method", "l1_ratio"), L1_RATIOS.items())
@pytest.mark.parametrize("lam", [1e-2, 1e-4])
def test_an_estimator_on_text_predicts_as_on_the_dense_matrix(method, l1_ratio, lam):
    X, y = words(600, 900)
    options = {"lam": lam, "l1_ratio": l1_ratio, "standardize": False}
    found, dense = (sh.LogisticRegression(**options).fit(each, y > 0) for each in (sp.csr_array(X), X))
    assert method in found.model_.path.solvers
    assert found.gap_ < 1e-7
    np.testing.assert_allclose(found.predict_proba(X), dense.predict_proba(X), atol=1e-5)


def test_a_long_path_in_two_parts_is_certified_and_the_same_on_any_threads():
    X, y = words(2000, 900)
    options = {"lams": np.geomspace(0.2, 0.005, 40), "force": ("sparse_newton",)}
    one, two = (sh.fit_path(sp.csr_array(X), y, n_jobs=n_jobs, **options) for n_jobs in (1, 2))
    assert one.solvers == ("working_set", "sparse_newton")
    np.testing.assert_array_equal(one.lams, options["lams"])
    np.testing.assert_array_equal(one.coefs, two.coefs)
    assert worst_gap(one, Objective(X, y)) <= 1e-4


def test_a_value_that_fails_its_certificate_is_solved_again(monkeypatch):
    X, y = words(600, 1600)
    solve, calls = SparseNewton.solve, []

    def spoil_once(self, lams, goal):
        columns, theta = solve(self, lams, goal)
        theta[5:6] *= 1 if calls else 0.9
        calls.append(lams)
        return columns, theta

    monkeypatch.setattr(SparseNewton, "solve", spoil_once)
    path = sh.fit_path(sp.csr_array(X), y, lams=np.geomspace(0.1, 0.02, 12))
    assert path.solvers == ("working_set", "sparse_newton")
    np.testing.assert_array_equal(calls[1], calls[0][5:])
    assert worst_gap(path, Objective(X, y)) <= 1e-4


@pytest.mark.parametrize("l1_ratio", [1.0, 0.05])
def test_a_free_column_among_uneven_units_needs_no_other_solver(l1_ratio):
    X, y = words()
    X *= 10 ** np.random.default_rng(3).uniform(-2, 2, X.shape[1])
    options = {"penalty_factor": 1.0 * (np.arange(X.shape[1]) != 3), "standardize": False}
    path = sh.fit_path(
        sp.csr_array(X), y, "gaussian", l1_ratio, [1.0, 0.3], force=("sparse_newton",), **options
    )
    assert path.solvers == ("working_set", "sparse_newton")
    assert worst_gap(path, Objective(X, y, "gaussian", l1_ratio, **options)) <= 1e-4


def test_held_out_rows_do_not_reach_a_folds_model():
    X, y = words()
    train, test = np.arange(250), np.arange(250, 300)
    lams, options = np.geomspace(0.1, 0.02, 4), {"force": ("sparse_newton",), "tol": 1e-9}
    alone = sh.fit_path(sp.csr_array(X[train]), y[train], lams=lams, **options)
    residuals = y[test, None] - X[test] @ alone.coefs.T - alone.intercepts
    validated = sh.cv_path(sp.csr_array(X), y, lams=lams, cv=[(train, test), (test, train)], **options)
    np.testing.assert_allclose(validated.fold_errors[0], (residuals**2).mean(0), rtol=1e-3)


def test_newtons_loop_finishes_what_dual_ascent_is_too_slow_for():
    X, y = make("gaussian", 400, 10, density=0.5)
    path = sh.fit_path(sp.csr_array(X), y, l1_ratio=0, lams=[1e-5], force=("dual_ascent",))
    assert path.solvers[1:3] == ("dual_ascent", "newton")
    assert worst_gap(path, Objective(X, y, "gaussian", 0.0)) <= 1e-6


@pytest.mark.parametrize(("method", "l1_ratio"), L1_RATIOS.items())
def test_a_dense_matrix_and_the_other_penalty_are_refused(method, l1_ratio):
    X, y = make()
    for matrix, ratio in ((X, l1_ratio), (sp.csr_array(X), 1 - l1_ratio)):
        with pytest.raises(sh.InputError, match=f"force names '{method}', which needs a sparse X"):
            sh.fit_path(matrix, y, l1_ratio=ratio, force=(method,))
