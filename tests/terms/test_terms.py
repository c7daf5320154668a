"""Polynomial terms, interactions and splines."""

import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from reference import fixed_folds, make
from scipy.interpolate import CubicSpline
from sklearn.preprocessing import PolynomialFeatures

import shrinkage as sh


@pytest.fixture
def table():
    rng, n = np.random.default_rng(0), 160
    X = pd.DataFrame(
        {"a": rng.normal(1, 1, n), "b": rng.uniform(0, 6, n), "town": rng.choice(["Ayr", "Bath", "Cork"], n)}
    )
    y = X.a**2 + np.sin(X.b) + X.b * (X.town == "Bath") + rng.normal(0, 0.3, n)
    X.loc[rng.choice(n, 25, replace=False), "a"] = np.nan
    return X, y


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, sp.coo_matrix, pd.DataFrame])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "multinomial"])
def test_a_degree_equals_scikit_learns_polynomial_features(container, family):
    X, y = make(family, p=3, density=0.7)
    kind = sh.Lasso if family == "gaussian" else sh.LogisticRegression
    expanded = PolynomialFeatures(3, include_bias=False).fit_transform(X)
    ours, theirs = kind(0.05, degree=3).fit(container(X), y), kind(0.05).fit(expanded, y)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert ours.score(container(X), y) == pytest.approx(theirs.score(expanded, y))
    assert ours.n_features_in_ == 3


def test_terms_have_readable_names_in_both_functions():
    X, y = make(p=2)
    names = ("x0", "x1", "x0^2", "x0*x1", "x1^2", "x0^2*x1")
    options = {"degree": 2, "interactions": [(0, 1, 0), "x0*x1"]}
    assert sh.Ridge(1, **options).fit(X, y).feature_names_ == names
    assert sh.fit_path(X, y, **options).feature_names == names
    assert sh.cv_path(X, y, **options).path.feature_names == names


def test_powers_of_indicators_and_products_of_exclusive_levels_make_no_terms(table):
    X, y = table
    names = sh.Ridge(1, degree=2).fit(X.assign(flag=1 * (X.b > 3)).drop(columns="b"), y).feature_names_
    towns = [f"town={town}" for town in ("Ayr", "Bath", "Cork")]
    products = [f"{a}*{other}" for a in ("a", "a is missing") for other in (*towns, "flag")]
    assert set(names[6:]) == {"a^2", *products, *(f"{town}*flag" for town in towns)}


@pytest.mark.parametrize("product", ["a^2*b", "b * a**2", "a:a:b", ("a", "b", "a"), {"a": 2, "b": 1}])
def test_an_interaction_may_be_spelled_in_several_ways(table, product):
    X = table[0].dropna()
    model = sh.Ridge(0, interactions=[product]).fit(X, 3 * X.a**2 * X.b)
    assert (model.feature_names_[-1], model.coef_[-1]) == ("a^2*b", pytest.approx(3))


def test_an_interaction_with_a_category_has_a_term_for_each_level(table):
    names = sh.Ridge(1, interactions=["a*town"]).fit(*table).feature_names_
    assert names[6:] == ("a*town=Ayr", "a*town=Bath", "a*town=Cork")


def test_a_spline_recovers_a_natural_cubic_and_goes_straight_beyond_the_data():
    x = np.linspace(0, 8, 81)
    truth = CubicSpline([0, 2, 4, 6, 8], [0, 3, -1, 2, 0], bc_type="natural")
    model = sh.Ridge(0, splines={0: 5}).fit(x[:, None], truth(x))
    np.testing.assert_allclose(model.coef_, [0, 3, -1, 2], atol=1e-9)
    expected = [truth(3.33), truth(8, 1) * 5, truth(0, 1) * -2]
    np.testing.assert_allclose(model.predict([[3.33], [13], [-2]]), expected)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    "options", [{"degree": 2}, {"splines": ["a", "b"]}, {"interactions": ["b*town"]}], ids=str
)
def test_each_fold_equals_a_separate_fit_on_its_training_rows(table, options, sparse, monkeypatch):
    if sparse:
        monkeypatch.setattr("shrinkage.design.coded_table.SMALL_CELLS", 0)
        monkeypatch.setattr("shrinkage.design.coded_table.SPARSE_BELOW", 2)
    (X, y), folds, weights = table, fixed_folds(160), 1.0 + np.arange(160) % 3
    X.loc[3, ["a", "b"]] = 6, 9
    cv = sh.cv_path(X, y, l1_ratio=0, lams=[0.01], cv=folds, sample_weight=weights, tol=1e-9, **options)
    for error, (train, test) in zip(cv.fold_errors[:, 0], folds, strict=True):
        alone = sh.Ridge(0.01, **options).fit(X.iloc[train], y.iloc[train], weights[train])
        misses = alone.predict(X.iloc[test]) - y.iloc[test]
        assert error == pytest.approx(np.average(misses**2, weights=weights[test]), rel=1e-6)


def test_whole_weights_equal_repeated_rows_with_splines():
    (X, y), weights = make(p=3), np.arange(120) % 3
    weighted = sh.Ridge(0.01, splines=[0], degree=2).fit(X, y, weights)
    repeated = sh.Ridge(0.01, splines=[0], degree=2).fit(X.repeat(weights, 0), y.repeat(weights))
    np.testing.assert_allclose(weighted.coef_, repeated.coef_, rtol=1e-6)


@pytest.mark.parametrize(
    "factors", [[0, 0, 1, 1], {"x0": 0, "x0^3": 1, "x0**4": 1}, {0: 0, 1: 0, 2: 1, 3: 1}], ids=str
)
def test_a_heavy_penalty_on_two_terms_turns_a_quartic_into_the_least_squares_quadratic(factors):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 30)
    y = 1 + 2 * x - x**2 + rng.normal(0, 0.3, 30)
    model = sh.Ridge(1e9, degree=4, penalty_factor=factors).fit(x[:, None], y)
    np.testing.assert_allclose(
        [model.intercept_, *model.coef_], [*np.polyfit(x, y, 2)[::-1], 0, 0], atol=1e-7
    )


@pytest.mark.parametrize("factors", [{"b": np.inf}, [1, np.inf, 1]])
def test_a_dropped_column_takes_its_terms_with_it(table, factors):
    X, y = table
    model = sh.Ridge(0.1, degree=2, splines=["b"], penalty_factor=factors).fit(X, y)
    np.testing.assert_allclose(
        model.predict(X), sh.Ridge(0.1, degree=2).fit(X.drop(columns="b"), y).predict(X)
    )


@pytest.mark.parametrize("truth", [1, 2, 3, 5])
@pytest.mark.parametrize("lam", ["cv", "bic", 0])
def test_cross_validation_finds_the_degree(truth, lam):
    rng = np.random.default_rng(truth)
    x = rng.uniform(-1, 1, 300)
    y = np.polynomial.Legendre.basis(truth)(x) + rng.normal(0, 0.1, 300)
    model = sh.Ridge(lam, degree="cv").fit(x[:, None], y)
    assert model.degree_ == len(model.coef_) == truth


def test_every_degree_is_tried_on_the_same_folds_even_from_a_generator():
    X, y = make(p=2)
    y = y + X[:, 0] * X[:, 1]
    cv = sh.cv_path(X, y, degree="cv", cv=iter(fixed_folds(120)))
    separately = [sh.cv_path(X, y, degree=degree, cv=fixed_folds(120)).mean.min() for degree in (1, 2, 3)]
    assert cv.degree_errors[:3] == pytest.approx(separately)
    assert cv.mean.min() == cv.degree_errors[cv.degree - 1]


def test_a_circular_boundary_needs_degree_two():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    y = (X**2).sum(1) + rng.logistic(0, 0.3, 300) > 1.5
    assert sh.LogisticRegression(degree="cv", penalty_factor={"x0^3": 2}).fit(X, y).degree_ == 2


@pytest.mark.parametrize("estimator", [sh.Ridge, sh.Lasso])
def test_nist_polynomials_to_six_digits(data_file, estimator):
    filip = [-1467.48961422980, -2772.17959193342, -2316.37108160893, -1127.97394098372, -354.478233703349,
             -75.1242017393757, -10.8753180355343, -1.06221498588947, -0.0670191154593408,
             -0.00246781078275479, -0.0000402962525080404]  # fmt: skip
    for name, certified in [("filip", filip), ("wampler1", [1] * 6)]:
        data = pd.read_csv(data_file(f"nist_{name}.csv"))
        model = estimator(0, degree=len(certified) - 1).fit(data[["x"]], data.y)
        np.testing.assert_allclose([model.intercept_, *model.coef_], certified, rtol=1e-6)


def test_too_many_terms_are_refused_with_their_count():
    X, y = make(n=20, p=200)
    with pytest.raises(sh.InputError, match=f"{math.comb(206, 6) - 1:,} terms"):
        sh.Lasso(degree=6).fit(X, y)


@pytest.mark.parametrize("degree", [2, 3, 6])
def test_the_count_is_the_number_of_terms_made(table, degree, monkeypatch):
    X = table[0].assign(side=["left", "right"] * 80)
    made = len(sh.Ridge(1, degree=degree).fit(X, table[1]).coef_)
    monkeypatch.setattr("shrinkage.terms.expansion.MOST_TERMS", 1)
    with pytest.raises(sh.InputError, match=f"into {made} terms"):
        sh.Ridge(1, degree=degree).fit(X, table[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degree": 0}, "whole number"),
        ({"degree": 2.5}, "whole number"),
        ({"interactions": ["a*bb"]}, "no column 'bb'"),
        ({"interactions": ["__import__('os').getcwd()*a"]}, "no column"),
        ({"interactions": ["a", "b"]}, "no product"),
        ({"interactions": ["town^2"]}, "no new term"),
        ({"interactions": [{"a": -1, "b": 1}]}, "power"),
        ({"splines": ["town"]}, "numbers or dates"),
        ({"splines": {"a": 2}}, "knots"),
        ({"degree": 2, "penalty_factor": {"a^3": 0}}, "no column 'a\\^3'"),
        ({"degree": 2, "penalty_factor": [1] * 5}, "which make 19 terms"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(table, options, message):
    with pytest.raises(sh.InputError, match=message):
        sh.Ridge(1, **options).fit(*table)


def test_bad_numbers_are_named_by_the_users_column_or_by_their_term():
    X, y = make(p=2)
    model = sh.Ridge(1, degree=2).fit(X, y)
    with pytest.raises(sh.InputError, match=r"'x1\^2' reaches"):
        sh.Ridge(1, degree=2).fit(X * [1, 1e90], y)
    with pytest.raises(sh.InputError, match=r"Row 1 .* overflow"):
        model.predict([[1, 1], [1e200, 1]])
    X[4, 1] = np.nan
    for call in (lambda: model.predict(X), lambda: model.fit(X, y)):
        with pytest.raises(sh.InputError, match="NaN in row 4, column 1"):
            call()


@pytest.mark.parametrize("lam", [0, "cv"])
def test_terms_survive_the_model_file(table, tmp_path, lam):
    X, y = table
    model = sh.Ridge(lam, degree=2, interactions=["a^2*town"], splines={"b": 5}).fit(X, y)
    model.save(tmp_path / "model.json")
    loaded = sh.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict(X), model.predict(X))
    np.testing.assert_equal(loaded.model_.standard_errors, model.model_.standard_errors)
    np.testing.assert_allclose(loaded.posterior(X, y).sd, model.posterior().sd)
    assert loaded.fit(X, y).feature_names_ == model.feature_names_


@pytest.mark.parametrize("polynomial", [[[0, 0], [0, 9], [1, 1]], [[0, 0]], [[0, 0], [], [1, 1]]])
def test_a_file_with_impossible_terms_is_refused(tmp_path, polynomial):
    path = tmp_path / "model.json"
    sh.Ridge(1, degree=2).fit(*make(p=2)).save(path)
    saved = json.loads(path.read_text())
    saved["terms"]["polynomial"] = polynomial
    path.write_text(json.dumps(saved | {"checksum": None}))
    with pytest.raises(sh.InputError, match="'terms' must"):
        sh.load(path)


def test_the_summary_and_the_report_name_the_terms(table, tmp_path):
    model = sh.Lasso(degree=2).fit(*table)
    model.report(tmp_path / "report.html")
    assert "b*town=Bath" in model.summary() and "b*town=Bath" in (tmp_path / "report.html").read_text()


def test_a_pickle_holds_no_rows_and_its_posterior_takes_only_the_same_data():
    X, y = make(n=5000, p=3)
    model = sh.Ridge(0.1, splines=[0]).fit(X, y)
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes / 10
    again = pickle.loads(pickled)
    np.testing.assert_allclose(again.posterior(X, y).sd, model.posterior().sd)
    with pytest.raises(sh.InputError, match=r"posterior\(X, y\)"):
        again.posterior()
    with pytest.raises(sh.InputError, match="do not give this model"):
        again.posterior(X, y[::-1])
