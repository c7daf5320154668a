import numpy as np
import pandas as pd
import pytest

import shrinkage as sh


def problem(n=120):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 3)) * [1, 5, 0.2] + [0, 10, -1]
    return rng, X, np.column_stack([np.ones(n), X]), 0.5 * X[:, 0] - 0.1 * X[:, 1] + 1


def least_squares_errors(Z, y):
    residual = y - Z @ np.linalg.lstsq(Z, y)[0]
    return np.sqrt(np.diag(np.linalg.inv(Z.T @ Z)) * (residual @ residual) / (len(y) - Z.shape[1]))


@pytest.mark.parametrize("power", [1.4, 2])
def test_amounts_have_the_expected_information_and_the_pearson_dispersion(power):
    rng, X, Z, eta = problem()
    y = rng.gamma(2, np.exp(eta) / 2) * (1 if power == 2 else rng.random(len(X)) < 0.7)
    model = sh.TweedieRegression(lam=0, power=power).fit(X, y)
    mean = model.predict(X)
    curvature = mean ** (2 - power)
    dispersion = ((y - mean) ** 2 / mean**power).sum() / (len(y) - 4)
    expected = np.sqrt(dispersion * np.diag(np.linalg.inv(Z.T * curvature @ Z)))
    assert model.model_.standard_errors[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("power", [1.4, 2])
def test_a_weighted_row_with_an_exposure_counts_as_its_copies(power):
    rng, X, _, eta = problem()
    exposure, copies = rng.uniform(0.2, 3, len(X)), rng.integers(1, 5, len(X))
    y, rows = rng.gamma(2, np.exp(eta) * exposure), np.arange(len(X)).repeat(copies)
    weighted = sh.TweedieRegression(lam=0, power=power).fit(X, y, copies, exposure=exposure)
    repeated = sh.TweedieRegression(lam=0, power=power).fit(X[rows], y[rows], exposure=exposure[rows])
    np.testing.assert_allclose(weighted.model_.standard_errors, repeated.model_.standard_errors, rtol=1e-6)


def test_robust_regression_has_hubers_errors():
    rng, X, Z, eta = problem()
    y = eta + rng.standard_t(2, len(X))
    model = sh.HuberRegression(lam=0, threshold=1.1).fit(X, y)
    residual, n = y - model.predict(X), len(y)
    inside = np.abs(residual) < 1.1
    kappa = 1 + 4 / n * inside.var() / inside.mean() ** 2
    noise = kappa**2 * np.square(residual.clip(-1.1, 1.1)).sum() / (n - 4) / inside.mean() ** 2
    expected = np.sqrt(noise * np.diag(np.linalg.inv(Z.T @ Z)))
    assert model.model_.standard_errors[0] == pytest.approx(expected, rel=1e-6)


def test_each_of_several_targets_has_the_errors_of_its_own_regression():
    rng, X, Z, eta = problem()
    Y = eta[:, None] + rng.normal(size=(len(X), 2)) * [1, 30]
    errors = sh.Lasso(lam=0).fit(X, Y).model_.standard_errors
    np.testing.assert_allclose(errors, [least_squares_errors(Z, y) for y in Y.T], rtol=1e-6)


def test_a_coefficient_on_its_bound_has_no_error_and_the_rest_are_those_without_it():
    rng, X, Z, eta = problem()
    y = eta + X[:, 2] + 0.1 * rng.normal(size=len(X))
    errors = sh.Lasso(lam=0, lower=0).fit(X, y).model_.standard_errors[0]
    assert np.isnan(errors[2])
    assert errors[[0, 1, 3]] == pytest.approx(least_squares_errors(Z[:, [0, 1, 3]], y))


def test_cox_errors_invert_the_risk_sets_covariances():
    rng, X, _, eta = problem()
    time, event = rng.exponential(np.exp(-eta)), rng.random(len(X)) < 0.7
    model = sh.CoxRegression(lam=0).fit(X, np.column_stack([time, event]))
    risk = np.exp(X @ model.coef_)
    H = sum(np.cov(X.T, aweights=risk * (time >= t), ddof=0) for t in time[event])
    errors = model.model_.standard_errors[0]
    assert np.isnan(errors[0])
    assert errors[1:] == pytest.approx(np.sqrt(np.diag(np.linalg.inv(H))), rel=1e-6)


def test_class_errors_are_those_of_coefficients_that_sum_to_zero():
    rng, X, Z, eta = problem()
    y = (eta[:, None] * [1, 0, -1] + rng.gumbel(size=(len(X), 3))).argmax(1)
    model = sh.LogisticRegression(lam=0).fit(X, y)
    shares = model.predict_proba(X)
    H = sum(np.kron(np.diag(p) - np.outer(p, p), np.outer(z, z)) for p, z in zip(shares, Z, strict=True))
    expected = np.sqrt(np.diag(np.linalg.pinv(H, 1e-12))).reshape(3, 4)
    np.testing.assert_allclose(model.model_.standard_errors, expected, rtol=1e-5)


def test_prostate_has_the_published_standard_errors(data_file):
    table = pd.read_csv(data_file("prostate.csv"))
    X, train = table.drop(columns=["lpsa", "train"]), table["train"]
    model = sh.Ridge(lam=0).fit(((X - X.mean()) / X.std())[train], table["lpsa"][train])
    z = np.append(model.intercept_, model.coef_) / model.model_.standard_errors[0]
    np.testing.assert_allclose(z, [27.60, 5.37, 2.75, -1.40, 2.06, 2.47, -1.87, -0.15, 1.74], atol=0.006)


def test_heart_disease_has_the_published_standard_errors(data_file):
    table = pd.read_csv(data_file("saheart.csv"))
    X = table[["sbp", "tobacco", "ldl", "famhist", "obesity", "alcohol", "age"]]
    X = X.assign(famhist=1.0 * (X["famhist"] == "Present"))
    errors = sh.LogisticRegression(lam=0).fit(X, table["chd"]).model_.standard_errors[0]
    np.testing.assert_allclose(errors, [0.964, 0.006, 0.026, 0.057, 0.225, 0.029, 0.004, 0.010], atol=6e-4)


def test_aliased_columns_have_no_standard_error_and_leave_the_others_alone():
    rng, X, _, eta = problem(60)
    y = eta + rng.normal(size=60)
    plain = sh.Ridge(lam=0).fit(X, y).model_.standard_errors[0]
    errors = sh.Ridge(lam=0).fit(np.column_stack([X, 2 * X[:, 0], np.ones(60)]), y).model_.standard_errors[0]
    assert np.flatnonzero(np.isnan(errors)).tolist() == [1, 4, 5]
    np.testing.assert_allclose(errors[[0, 2, 3]], plain[[0, 2, 3]])
