"""Every route and solver reaches the optimum, as judged from outside."""

import numpy as np
import pytest
import scipy.sparse as sp
from reference import FAMILIES, Objective, make

import shrinkage as sh

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

SHAPES = {"tall": (300, 12, 1.0), "square": (90, 80, 1.0), "wide": (50, 700, 1.0), "sparse": (300, 500, 0.03)}


def assert_certified(path, objective, tol=1e-4):
    gaps = [objective.gap(path.coef(i), path.intercepts[i], lam) for i, lam in enumerate(path.lams)]
    assert max(gaps) <= tol
    np.testing.assert_allclose(path.gaps, gaps, rtol=1e-3, atol=1e-11)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("l1_ratio", [0, 0.3, 1])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_gap_is_within_tol_and_as_reported(family, l1_ratio, shape):
    n, p, density = SHAPES[shape]
    X, y = make(family, n, p, density=density)
    X = sp.csr_array(X) if shape == "sparse" else X
    weights = np.random.default_rng(1).uniform(0.2, 3, n)
    path = sh.fit_path(X, y, family, l1_ratio, sample_weight=weights)
    assert len(path.lams) == 100
    objective = Objective(X, y, family, l1_ratio, weights)
    assert_certified(path, objective)

    some = [10, 50, 99]
    tight = sh.fit_path(X, y, family, l1_ratio, path.lams[some], sample_weight=weights, tol=1e-9)
    assert_certified(tight, objective, 1e-9)
    for at, i in enumerate(some):
        best = objective.value(tight.coef(at), tight.intercepts[at], path.lams[i])
        assert objective.value(path.coef(i), path.intercepts[i], path.lams[i]) - best <= 1e-6 * objective.null


VARIATIONS = {
    "plain": {},
    "weights": {"sample_weight": np.random.default_rng(2).integers(0, 4, 80) / 2},
    "factors": {"penalty_factor": np.array([0, 2.5, 1, 0, 0.1, 1, 7, 1])},
    "raw": {"standardize": False},
    "no intercept": {"fit_intercept": False},
}


@pytest.mark.parametrize("variation", VARIATIONS)
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("family", FAMILIES)
def test_estimators_agree_with_a_convex_solver(family, l1_ratio, variation):
    X, y = make(family, 80, 8)
    options = dict(VARIATIONS[variation])
    objective = Objective(X, y, family, l1_ratio, **options)
    weights = options.pop("sample_weight", None)
    estimator = sh.ElasticNet if family == "gaussian" else sh.LogisticRegression
    model = estimator(lam=0.03, l1_ratio=l1_ratio, **options).fit(X, y, sample_weight=weights)
    coef, intercept = objective.optimum(0.03)
    ours = np.atleast_2d(model.coef_)
    assert objective.value(ours, model.intercept_, 0.03) <= objective.value(coef, intercept, 0.03) + 1e-12
    if family == "multinomial":  # A free feature's coefficients are known only up to a common shift.
        ours, coef = ours - ours.mean(0), coef - coef.mean(0)
    np.testing.assert_allclose(ours, coef, atol=2e-5)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_wide_paths_with_free_features_and_an_offset_agree_with_a_convex_solver(family, l1_ratio):
    X, y = make(family, 60, 300)
    options = {"penalty_factor": np.r_[0, 1, 0, np.linspace(0.5, 2, 297)], "offset": np.linspace(-1, 1, 60)}
    path = sh.fit_path(X, y, family, l1_ratio, **options)
    objective = Objective(X, y, family, l1_ratio, **options)
    for i in (0, 60):
        best = objective.value(*objective.optimum(path.lams[i]), path.lams[i])
        assert objective.value(path.coef(i), path.intercepts[i], path.lams[i]) - best <= 1e-6 * objective.null


@pytest.mark.parametrize("shape", [(60, 5), (20, 90)])
def test_ridge_equals_its_closed_form(shape):
    X, y = make("gaussian", *shape)
    X[:, 1] = X[:, 0]
    Z = (X - X.mean(0)) / X.std(0)
    path = sh.fit_path(X, y, l1_ratio=0)
    for lam, coef in zip(path.lams, path.coefs, strict=True):
        exact = np.linalg.solve(Z.T @ Z / len(y) + lam * np.eye(shape[1]), Z.T @ y / len(y))
        np.testing.assert_allclose(coef * X.std(0), exact, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(path.coefs[:, 0], path.coefs[:, 1], rtol=1e-7)


def test_the_lasso_on_orthogonal_columns_is_soft_thresholding():
    rng = np.random.default_rng(0)
    Z = np.linalg.qr(np.column_stack([np.ones(50), rng.normal(size=(50, 6))]))[0][:, 1:] * np.sqrt(50)
    y = rng.normal(size=50)
    path, least_squares = sh.fit_path(Z, y), Z.T @ y / 50
    expected = np.sign(least_squares) * np.maximum(np.abs(least_squares) - path.lams[:, None], 0)
    np.testing.assert_allclose(path.coefs, expected, atol=1e-12)
    assert path.n_features[:2].tolist() == [0, 1]


@pytest.mark.parametrize("family", FAMILIES)
def test_a_huge_penalty_gives_the_mean(family):
    X, y = make(family)
    if family == "gaussian":
        for estimator in (sh.Ridge, sh.Lasso, sh.ElasticNet):
            np.testing.assert_allclose(estimator(lam=1e10).fit(X, y).predict(X), y.mean(), rtol=1e-8)
    else:
        shares = sh.LogisticRegression(lam=1e10).fit(X, y).predict_proba(X)
        np.testing.assert_allclose(shares, np.tile(np.bincount(y) / len(y), (len(y), 1)), atol=1e-8)


def test_a_tolerance_beyond_float64_is_reported():
    with pytest.warns(sh.ConvergenceWarning, match="did not reach tol=1e-30; the worst gap is"):
        sh.fit_path(*make("binomial"), "binomial", lams=np.geomspace(0.1, 0.01, 8), tol=1e-30)


def test_coordinate_descent_crosses_the_valleys_between_nearly_equal_columns():
    X, y = make("gaussian", 600, 150, density=0.03)
    X = sp.csc_array(np.hstack([X, X * (1 + 0.01 * np.random.default_rng(0).normal(size=X.shape))]))
    assert_certified(sh.fit_path(X, y, lams=[0.01], tol=1e-6, force=("coordinate",)), Objective(X, y), 1e-6)


@pytest.mark.parametrize("container", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("l1_ratio", [0.6, 1])
@pytest.mark.parametrize("family", ["gaussian", "multigaussian", "binomial"])
def test_wide_group_paths_agree_with_a_convex_solver(family, l1_ratio, container):
    X, y = make(family, 30, 240, density=0.5)
    options = {
        "feature_groups": np.arange(240) // 4,
        "standardize": False,
        "sample_weight": np.linspace(1, 3, 30),
    }
    path = sh.fit_path(container(X), y, family, l1_ratio, **options)
    objective, lam = Objective(X, y, family, l1_ratio, **options), path.lams[50]
    best = objective.value(*objective.optimum(lam), lam)
    assert objective.value(path.coef(50), path.intercepts[50], lam) - best <= 1e-6 * objective.null
