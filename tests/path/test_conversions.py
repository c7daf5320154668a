"""One test for each row of the table of other packages' penalties in docs/maths.md."""

import numpy as np
import pytest
from reference import make
from scipy.optimize import minimize
from sklearn import linear_model

import shrinkage as sh

X, Y = make("gaussian", 60, 5)
LABELS = make("binomial", 60, 5)[1]
M = len(X)


def minimiser(cost):
    return minimize(cost, np.zeros(6), method="Powell", options={"xtol": 1e-10, "ftol": 1e-15}).x[1:]


def half_mse(theta):
    return np.mean((Y - theta[0] - X @ theta[1:]) ** 2) / 2


def log_loss(theta):
    eta = theta[0] + X @ theta[1:]
    return np.mean(np.logaddexp(0, eta) - LABELS * eta)


def test_textbook_lambda_is_divided_by_the_rows():
    ridge = minimiser(lambda theta: half_mse(theta) + 7 / (2 * M) * theta[1:] @ theta[1:])
    np.testing.assert_allclose(sh.Ridge(7 / M, standardize=False).fit(X, Y).coef_, ridge, atol=1e-5)
    logistic = minimiser(lambda theta: log_loss(theta) + 7 / (2 * M) * theta[1:] @ theta[1:])
    ours = sh.LogisticRegression(7 / M, standardize=False).fit(X, LABELS)
    np.testing.assert_allclose(ours.coef_[0], logistic, atol=1e-5)


def test_a_plain_l1_norm_has_the_same_lambda():
    theirs = minimiser(lambda theta: half_mse(theta) + 0.05 * np.abs(theta[1:]).sum())
    np.testing.assert_allclose(sh.Lasso(0.05, standardize=False).fit(X, Y).coef_, theirs, atol=1e-4)


def test_a_plain_squared_norm_has_half_the_lambda():
    theirs = minimiser(lambda theta: half_mse(theta) + 0.4 * theta[1:] @ theta[1:])
    np.testing.assert_allclose(sh.Ridge(0.8, standardize=False).fit(X, Y).coef_, theirs, atol=1e-5)


@pytest.mark.parametrize("l1_ratio", [0.3, 1])
def test_scikit_learn_elastic_net_alpha_is_lam(l1_ratio):
    theirs = linear_model.ElasticNet(0.4, l1_ratio=l1_ratio, tol=1e-14).fit(X, Y)
    ours = sh.ElasticNet(0.4, l1_ratio=l1_ratio, standardize=False).fit(X, Y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)


def test_scikit_learn_ridge_alpha_is_divided_by_the_rows():
    theirs = linear_model.Ridge(9).fit(X, Y)
    np.testing.assert_allclose(sh.Ridge(9 / M, standardize=False).fit(X, Y).coef_, theirs.coef_, rtol=1e-9)


@pytest.mark.parametrize("labels", [LABELS, make("multinomial", 60, 5)[1]])
def test_scikit_learn_c_is_the_inverse_of_lam_times_the_rows(labels):
    theirs = linear_model.LogisticRegression(C=0.2, solver="newton-cg", tol=1e-12).fit(X, labels)
    ours = sh.LogisticRegression(1 / (0.2 * M), standardize=False).fit(X, labels)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
