"""The constrained form, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from reference import make

import shrinkage as sh


def estimator(family, l1_ratio, **options):
    return (sh.ElasticNet if family == "gaussian" else sh.LogisticRegression)(l1_ratio=l1_ratio, **options)


def constrained(X, y, family, l1_ratio, budget, scales):
    """The coefficients, the intercept and `lam`. Ridge's penalty is half of its constraint."""
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    eta, scaled = X @ coef + intercept, cp.multiply(scales, coef)
    losses = cp.square(y - eta) / 2 if family == "gaussian" else cp.logistic(eta) - cp.multiply(y, eta)
    limit = (cp.norm1(scaled) if l1_ratio else cp.sum_squares(scaled)) <= budget
    cp.Problem(cp.Minimize(cp.sum(losses) / len(y)), [limit]).solve("CLARABEL", tol_gap_rel=1e-10)
    return coef.value, intercept.value, np.ravel(limit.dual_value)[0] * (1 if l1_ratio else 2)


@pytest.mark.parametrize(("n", "p"), [(120, 8), (30, 60)])
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_budget_gives_the_constrained_optimum_and_its_multiplier(family, l1_ratio, standardize, n, p):
    X, y = make(family, n, p)
    scales, budget = X.std(0) if standardize else np.ones(p), 0.2
    model = estimator(family, l1_ratio, budget=budget, standardize=standardize).fit(X, y)
    coef, intercept, lam = constrained(X, y, family, l1_ratio, budget, scales)
    np.testing.assert_allclose(np.r_[np.ravel(model.coef_), model.intercept_], [*coef, intercept], atol=2e-4)
    assert model.lam_ == pytest.approx(lam, rel=1e-3)
    assert np.sum(np.abs(model.coef_ * scales) ** (2 - l1_ratio)) == pytest.approx(budget, rel=1e-8)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_a_budget_and_its_multiplier_give_one_model(family, l1_ratio):
    X, y = make(family, density=0.5)
    options = {"penalty_factor": [0, 2, 1, 1, np.inf, 1, 1, 1]}
    model = estimator(family, l1_ratio, budget=0.3, **options).fit(sp.csr_array(X), y)
    penalised = estimator(family, l1_ratio, lam=model.lam_, solver="gd", **options).fit(X, y)
    assert model.lam_ > 0
    np.testing.assert_allclose(model.coef_, penalised.coef_, atol=1e-5)


@pytest.mark.parametrize("budget", [1e4, np.inf])
@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_slack_budget_has_no_multiplier(family, l1_ratio, budget):
    X, y = make(family)
    model = estimator(family, l1_ratio, budget=budget).fit(X, y)
    assert model.lam_ == 0
    np.testing.assert_allclose(model.coef_, estimator(family, 0, lam=0).fit(X, y).coef_, atol=1e-6)


def test_on_wide_data_a_budget_that_some_exact_fit_meets_is_slack():
    X, y = make(n=20, p=50)
    coef, intercept = cp.Variable(50), cp.Variable()
    least = cp.Problem(cp.Minimize(cp.norm1(coef)), [X @ coef + intercept == y]).solve("CLARABEL")
    model = sh.Lasso(budget=1.01 * least, standardize=False).fit(X, y)
    assert model.lam_ == 0 and np.abs(model.coef_).sum() <= 1.01 * least
    np.testing.assert_allclose(model.predict(X), y, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_budget_always_binds_on_separated_classes(l1_ratio):
    X, _ = make()
    model = sh.LogisticRegression(l1_ratio=l1_ratio, budget=200, standardize=False).fit(X, X[:, 0] > 0)
    assert np.sum(np.abs(model.coef_) ** (2 - l1_ratio)) == pytest.approx(200, rel=1e-6)


def test_a_budget_of_zero_leaves_the_mean_and_a_saved_budget_comes_back(tmp_path):
    X, y = make()
    model = sh.Lasso(budget=0).fit(X, y)
    assert not model.coef_.any() and model.intercept_ == pytest.approx(y.mean())
    model.save(tmp_path / "model.json")
    assert sh.load(tmp_path / "model.json").get_params() == model.get_params()


@pytest.mark.parametrize(
    "model",
    [sh.Lasso(budget=-1), sh.Lasso(0.1, budget=1), sh.Ridge(budget=0), sh.Lasso(budget=1, degree="cv")],
)
def test_a_bad_budget_is_refused(model):
    with pytest.raises(sh.InputError, match="budget"):
        model.fit(*make())
