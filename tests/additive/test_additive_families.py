"""Every family gets the same curves, an honest error, a certificate and a file."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

import shrinkage as sh
from shrinkage.additive import final, shapes
from shrinkage.additive.search import Search
from shrinkage.additive.sides import Sides
from shrinkage.additive.variables import Source, variables_of
from shrinkage.families import FAMILIES
from shrinkage.problem.loss import Loss

ROWS = 2000


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def table(rng):
    X = pd.DataFrame({"a": rng.uniform(-2, 2, ROWS), "town": rng.choice(["Ayr", "Bath", "Cork"], ROWS)})
    return X, (np.sin(2 * X.a) + 0.5 * (X.town == "Bath")).to_numpy()


DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "huber": lambda rng, eta: eta + 0.5 * rng.standard_cauchy(len(eta)),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta) / 2)),
    "gamma": lambda rng, eta: rng.gamma(2, np.exp(eta) / 2),
    "tweedie": lambda rng, eta: rng.gamma(2 * rng.poisson(np.exp(eta)), 0.5),
    "cox": lambda rng, eta: np.column_stack([rng.exponential(np.exp(-eta)), rng.random(len(eta)) < 0.8]),
}


@pytest.mark.parametrize("family", DRAWS)
def test_each_family_recovers_the_linear_predictor_and_survives_its_file(family, table, rng, tmp_path):
    X, eta = table
    model = sh.AdditiveRegressor(family, cv=2).fit(X, DRAWS[family](rng, eta))
    assert np.var(model.model_.linear_predictor(X)[:, 0] - eta) < 0.015
    assert model.gap_ < 1e-6
    assert model.held_out_error_.mean < model.held_out_error_.null_mean
    model.save(tmp_path / "model.json")
    loaded = sh.load(tmp_path / "model.json")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict(X), model.predict(X))


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_get_their_true_probabilities(classes, table, rng):
    X, eta = table
    chances = softmax(np.column_stack([0 * eta, 2 * eta, X.a**2 - 1])[:, :classes], 1)
    y = (rng.random((ROWS, 1)) > chances.cumsum(1)).sum(1)
    model = sh.AdditiveClassifier(cv=2).fit(X, y)
    assert np.abs(model.predict_proba(X) - chances).mean() < 0.03
    assert model.gap_ < 1e-6


def test_classes_that_rules_separate_are_predicted_with_confidence(rng):
    X = rng.normal(size=(4000, 5)).round(1)
    y = np.select([X[:, 0] > 1, (X[:, 1] < -0.5) & (X[:, 2] > 0.3)], [1, 2], 0)
    chances = sh.AdditiveClassifier(cv=None).fit(X[:2000], y[:2000]).predict_proba(X[2000:])
    assert -np.log(chances[np.arange(2000), y[2000:]]).mean() < 0.008  # The true loss is 0.


def test_counts_are_in_proportion_to_their_exposure(table, rng):
    (X, eta), years = table, rng.uniform(0.1, 5, ROWS)
    model = sh.AdditiveRegressor("poisson", cv=None).fit(X, rng.poisson(years * np.exp(eta)), exposure=years)
    assert np.mean((np.log(model.predict(X, exposure=2)) - np.log(2) - eta) ** 2) < 0.005


def test_cox_survival_curves_match_the_true_ones(table, rng):
    X, eta = table
    y = np.column_stack([rng.exponential(np.exp(-eta)), np.ones(ROWS)])
    found = sh.AdditiveRegressor("cox", cv=None).fit(X, y).predict_survival(X, [0.5])[:, 0]
    assert np.abs(found - np.exp(-0.5 * np.exp(eta))).mean() < 0.03


def test_only_a_multiplicative_target_gets_a_log_link_and_predictions_stay_means(rng):
    X = rng.uniform(-1, 1, (1000, 4))
    product, total = rng.gamma(10, 10 * np.exp(X.sum(1))), rng.normal(5 + X.sum(1), 0.2)
    first, second = (sh.AdditiveRegressor("auto", cv=None).fit(X, y) for y in (product, total))
    assert first.model_.multiplicative and not second.model_.multiplicative
    assert first.predict(X).mean() == pytest.approx(product.mean(), rel=1e-3)


def test_a_log_link_is_not_chosen_where_an_unusual_row_would_run_away(rng):
    first = rng.uniform(0, 10, 1000)
    X = np.column_stack([first, first + rng.normal(0, 0.4, 1000)])
    y = rng.gamma(50, np.exp(2 * (X[:, 0] - X[:, 1])))
    model = sh.AdditiveRegressor("auto", cv=None).fit(X, y)
    assert model.predict([[9.0, 1.0]])[0] < 20 * y.max()


def test_the_held_out_error_is_that_of_fitting_afresh_without_each_fold(rng):
    X = rng.normal(size=(300, 8))
    y, half = X[:, 0] * X[:, 1] + rng.normal(size=300), np.arange(300) < 150
    folds, errors = [(half, ~half), (~half, half)], []
    for train, test in folds:
        errors.append((sh.AdditiveRegressor(cv=None).fit(X[train], y[train]).predict(X[test]) - y[test]) ** 2)
    reported = sh.AdditiveRegressor(cv=folds).fit(X, y).held_out_error_.mean
    assert reported == pytest.approx(np.mean(errors), rel=5e-3)  # A fold's fit is not polished.


def test_the_gap_bounds_the_distance_to_an_independent_solvers_optimum(rng):
    X = rng.uniform(-2, 2, (3, 400))
    y, rows = 1.0 * (rng.logistic(X[0] + np.sin(2 * X[1]) + 2 * (X[2] > 0)) > 0), np.arange(400)
    weights = np.full(400, 1 / 400)
    sources = (
        Source(0, "number", X[0], direction=1),
        Source(1, "number", X[1]),
        Source(2, "number", X[2], steps=True),
    )
    variables = [variable for source in sources for variable in variables_of(source, rows, weights)]
    search = Search(Loss(FAMILIES["binomial"], y[None], weights, None), variables, Sides(weights, 9))
    search.start_curves()
    shapes.choose_bands(search)
    search.prune(keep_surfaces=False)
    state = search.state
    bounded, slopes = shapes.constrain(state)
    Z, null = (
        state.design.dot(np.eye(len(bounded))).T,
        np.mean(np.logaddexp(0, (b := np.log(y.mean() / (1 - y.mean())))) - y * b),
    )

    def objective(theta):
        eta = Z @ theta
        value = np.mean(np.logaddexp(0, eta) - y * eta) + (state.ridge * theta / 2 + slopes) @ theta
        return value, Z.T @ (1 / (1 + np.exp(-eta)) - y) / 400 + state.ridge * theta + slopes

    bounds = [(0 if own else None, None) for own in bounded]
    best = minimize(
        objective, 0 * slopes, jac=True, bounds=bounds, options={"ftol": 1e-15, "gtol": 1e-10}
    ).fun

    def gap():
        return final.gap_of(state, bounded, slopes, final.last_sums(state, np.ones(400), state.family))

    assert slopes.any() and 1e-6 < (objective(state.theta[0])[0] - best) / null <= gap()
    final.converge(state, bounded, slopes, 1e-12)
    assert objective(state.theta[0])[0] == pytest.approx(best, abs=1e-9)
    assert gap() < 1e-10


@parametrize_with_checks([sh.AdditiveRegressor(cv=2), sh.AdditiveClassifier(cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_summary_gives_the_true_lowest_effect_of_a_curve(rng):
    x = rng.uniform(0, 100, (3000, 1))
    model = sh.AdditiveRegressor(cv=None).fit(x, np.abs(x[:, 0] - 31.3) + rng.normal(0, 0.1, 3000))
    said = float(model.summary().split("lowest ")[1].split()[0])
    assert said == pytest.approx(model.effects()["effect"].min(), abs=0.051)
