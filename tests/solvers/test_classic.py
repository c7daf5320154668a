"""Gradient descent, the normal equation, SciPy's minimisers and the cost function."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import FAMILIES, Objective, make
from scipy.optimize import approx_fprime, minimize
from scipy.special import expit

import shrinkage as sh

ITERATIVE = ["gd", "lbfgs", "bfgs", "cg"]
SETTINGS = {
    "plain": {},
    "raw": {"standardize": False},
    "no intercept": {"fit_intercept": False},
    "factors": {"penalty_factor": [0, 2, 1, np.inf, 1, 1, 0.5, 1]},
    "cv": {"lam": "cv", "cv": 3},
}


def estimator(family, l1_ratio=0, **options):
    kind = sh.ElasticNet if family == "gaussian" else sh.LogisticRegression
    return kind(**{"lam": 0.03, "l1_ratio": l1_ratio} | options)


def parameters(model):
    return np.r_[model.intercept_, np.ravel(model.coef_)]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("family", FAMILIES)
def test_every_solver_reaches_the_optimum_of_auto(family, setting):
    (X, y), weights = make(family), 1 + np.arange(120) % 3
    for l1_ratio, solvers in [
        (0, ITERATIVE + ["normal"] * (family == "gaussian")),
        (0.5, ["gd"]),
        (1, ["gd"]),
    ]:
        auto = estimator(family, l1_ratio, **SETTINGS[setting]).fit(X, y, weights)
        for solver in solvers:
            model = estimator(family, l1_ratio, solver=solver, **SETTINGS[setting]).fit(X, y, weights)
            np.testing.assert_allclose(parameters(model), parameters(auto), atol=1e-5, err_msg=solver)
            assert model.cost_history_[-1] == pytest.approx(auto.cost_history_[-1], rel=1e-10)
            assert (np.diff(model.cost_history_) <= 1e-13).all() and model.gap_ < 1e-9
            assert np.array_equal(model.coef_ == 0, auto.coef_ == 0)


@pytest.mark.parametrize("solver", ITERATIVE)
def test_the_history_ends_at_the_objective_on_sparse_data_with_an_offset(solver):
    (X, y), offset = make("binomial", density=0.4), np.linspace(-1, 1, 120)
    model = sh.LogisticRegression(0.03, solver=solver).fit(sp.csr_array(X), y, offset=offset)
    objective = Objective(X, y, "binomial", 0, offset=offset)
    assert model.cost_history_[-1] == pytest.approx(objective.value(*objective.optimum(0.03), 0.03), rel=1e-8)
    assert len(model.cost_history_) == model.n_iter_ + 1


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_given_learning_rate_is_followed_exactly(family, standardize, l1_ratio):
    (X, y), rate, lam = make(family), 0.02, 0.1
    Z = (X - X.mean(0)) / X.std(0) if standardize else X
    b, theta = 0, np.zeros(8)
    for _ in range(25):
        miss = (expit(b + Z @ theta) if family == "binomial" else b + Z @ theta) - y
        b, theta = b - rate * miss.mean(), theta * (1 - rate * lam * (1 - l1_ratio)) - rate * miss @ Z / 120
        theta = np.sign(theta) * np.maximum(np.abs(theta) - rate * lam * l1_ratio, 0)
    options = {"lam": lam, "solver": "gd", "learning_rate": rate, "max_iter": 25, "standardize": standardize}
    with pytest.warns(sh.ConvergenceWarning, match="max_iter=25"):
        model = estimator(family, l1_ratio, **options).fit(X, y)
    np.testing.assert_allclose(X @ np.ravel(model.coef_) + model.intercept_, b + Z @ theta, atol=1e-12)
    assert model.cost_history_[-1] == pytest.approx(sh.cost([b, *theta], Z, y, family, lam, l1_ratio)[0])


def test_divergence_is_reported_with_a_rate_that_works():
    X, y = make()
    with pytest.raises(sh.InputError, match="diverged") as raised:
        sh.Ridge(0.1, solver="gd", learning_rate=3).fit(X, y)
    rate = float(str(raised.value).split("about ")[1].split(",")[0])
    assert sh.Ridge(0.1, solver="gd", learning_rate=rate).fit(X, y).gap_ < 1e-12
    with pytest.warns(sh.ConvergenceWarning, match="cost rose"):
        sh.LogisticRegression(1e-3, solver="gd", learning_rate=100, max_iter=50).fit(*make("binomial"))


@pytest.mark.parametrize("solver", ["auto", *ITERATIVE])
def test_too_few_iterations_give_a_warning_with_the_gap(solver):
    with pytest.warns(sh.ConvergenceWarning, match="max_iter=1") as caught:
        model = sh.LogisticRegression(1e-3, solver=solver, max_iter=1).fit(*make("binomial"))
    assert f"{model.gap_:.1e}" in str(caught[0].message) and model.gap_ > 1e-4


@pytest.mark.parametrize("lam", [0, 1e-3])
@pytest.mark.parametrize("n", [5, 9, 60])
def test_the_normal_equation_is_right_for_few_rows_and_dependent_columns(n, lam):
    X, y = make(n=n)
    X = np.column_stack([X, X[:, 0]])
    Z = (X - X.mean(0)) / X.std(0)
    expected = np.linalg.pinv(Z.T @ Z + n * lam * np.eye(9), 1e-12) @ Z.T @ y / X.std(0)
    np.testing.assert_allclose(sh.Ridge(lam, solver="normal").fit(X, y).coef_, expected, rtol=1e-6)


@pytest.mark.parametrize("solver", [*ITERATIVE, "normal"])
def test_portland_houses_in_their_own_units(data_file, solver):
    data = pd.read_csv(data_file("ng_houses.csv"))
    model = sh.Ridge(0, solver=solver, standardize=False).fit(data.drop(columns="price"), data.price)
    np.testing.assert_allclose(parameters(model), [89597.9095, 139.210674, -8738.01911], rtol=1e-5)


@pytest.mark.parametrize("solver", ITERATIVE)
def test_a_constant_target_and_separated_classes(solver):
    X, _ = make()
    assert parameters(sh.Ridge(1, solver=solver).fit(X, np.full(120, 3))).tolist() == [3] + [0] * 8
    rare = np.arange(120) < 5
    for y in (X[:, 0] > 0, rare | (make("binomial")[1] == 1)):
        with pytest.raises(sh.InputError, match="separation"):
            sh.LogisticRegression(0, solver=solver).fit(np.column_stack([X, rare]), y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (sh.Lasso(solver="lbfgs"), "'auto' or 'gd'"),
        (sh.ElasticNet(solver="normal"), "'auto' or 'gd'"),
        (sh.LogisticRegression(solver="normal"), "least squares only"),
        (sh.Ridge(solver="lbgfs"), "lbfgs"),
        (sh.Ridge(learning_rate=0.1), "solver='gd'"),
        (sh.Ridge(solver="gd", learning_rate=0), "positive"),
        (sh.Ridge(max_iter=0), "whole number"),
    ],
    ids=repr,
)
def test_a_solver_that_cannot_says_which_can(model, message):
    with pytest.raises(sh.InputError, match=message):
        model.fit(*make("binomial"))


def test_the_published_costs_of_the_microchips(data_file):
    data = pd.read_csv(data_file("ng_microchips.csv"))
    y = data.pop("accepted")
    model = sh.LogisticRegression(1 / 118, degree=6, standardize=False, solver="bfgs").fit(data, y)
    assert model.cost_history_[-1] == pytest.approx(0.5290027, abs=1e-7)
    assert (model.predict(data) == y).sum() == 98
    for start, lam, published in [
        (0, 1, [0.693147, 0.0084746, 0.0187881, 0.0000778, 0.0503446, 0.0115013]),
        (1, 10, [3.164509, 0.3460451, 0.1613519, 0.1947958, 0.2268628, 0.0921857]),
    ]:
        value, gradient = sh.cost(np.full(28, start), model.model_.features(data), y, "binomial", lam / 118)
        np.testing.assert_allclose([value, *gradient[:5]], published, atol=5e-7)


def test_the_published_cost_of_the_dam(data_file):
    data = pd.read_csv(data_file("ng_dam.csv")).query("split == 'train'")
    value, gradient = sh.cost([1, 1], data.drop(columns=["outflow", "split"]), data.outflow, lam=1 / 12)
    np.testing.assert_allclose([value, *gradient], [303.993192, -15.303016, 598.250744], atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_cost_is_the_objective_and_its_gradient_is_its_slope(family, container):
    (X, y), weights = make(family), np.arange(120) % 4
    theta = np.random.default_rng(1).normal(0, 0.3, (3 if family == "multinomial" else 1, 9))
    objective = Objective(X, y, family, 0.4, weights, standardize=False)

    def expected(flat):
        return objective.value(flat.reshape(-1, 9)[:, 1:], flat[::9], 0.2)

    value, gradient = sh.cost(theta.ravel(), container(X), y, family, 0.2, 0.4, sample_weight=weights)
    assert value == pytest.approx(expected(theta.ravel()))
    np.testing.assert_allclose(gradient, approx_fprime(theta.ravel(), expected), atol=1e-5)


def test_the_cost_can_be_handed_to_an_optimiser():
    X, y = make("binomial")
    found = minimize(sh.cost, np.zeros(9), (X, y, "binomial", 0.1), jac=True, tol=1e-9)
    model = sh.LogisticRegression(0.1, standardize=False).fit(X, y)
    np.testing.assert_allclose(found.x, parameters(model), atol=1e-6)
    with pytest.raises(sh.InputError, match="no column of ones"):
        sh.cost(np.zeros(8), X, y)
