"""Inputs on which regularised fits are known to go wrong."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from reference import LOG_LINK, Objective, make

import shrinkage as sh
from shrinkage.families import FAMILIES

REGRESSORS = [sh.Ridge, sh.Lasso, sh.ElasticNet]


@pytest.mark.parametrize("estimator", REGRESSORS)
def test_large_offsets_change_neither_slopes_nor_lam(estimator):
    X, y = make(n=200, p=10)
    plain = estimator().fit(X, y)
    moved = estimator().fit(X + np.r_[1.7e9, np.zeros(9)], y + 1e8)
    assert moved.lam_ == pytest.approx(plain.lam_, rel=1e-6)
    np.testing.assert_allclose(moved.coef_, plain.coef_, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-8, 1e8])
@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("shape", [(200, 10), (40, 600)])
def test_the_units_of_y_only_scale_the_coefficients(shape, estimator, unit):
    X, y = make("gaussian", *shape)
    plain, scaled = estimator(cv=3).fit(X, y), estimator(cv=3).fit(X, y * unit)
    np.testing.assert_array_equal(scaled.coef_ != 0, plain.coef_ != 0)
    np.testing.assert_allclose(scaled.coef_ / unit, plain.coef_, atol=1e-8)


def test_float32_is_summed_in_float64():
    X = (1e4 + np.random.default_rng(0).normal(size=(1_000_000, 2))).astype(np.float32)
    y = X[:, 0] - 2.0 * X[:, 1].astype(float)
    np.testing.assert_allclose(sh.Lasso(0).fit(X, y).coef_, [1, -2], rtol=1e-9)


@pytest.mark.parametrize("estimator", REGRESSORS)
@pytest.mark.parametrize("shape", [(50, 4), (20, 900)])
def test_a_constant_target_gives_its_value(shape, estimator):
    model = estimator().fit(make("gaussian", *shape)[0], np.full(shape[0], 3.0))
    assert (model.intercept_, model.coef_.any(), model.gap_) == (3, False, 0)
    assert np.isfinite(model.path_.lams).all()


def test_the_lasso_ignores_a_duplicated_column():
    X, y = make()
    twice = np.column_stack([X[:, 0], X])
    np.testing.assert_allclose(
        sh.Lasso(0.01).fit(twice, y).predict(twice), sh.Lasso(0.01).fit(X, y).predict(X)
    )


@pytest.mark.parametrize("p", [500, 5000])
def test_a_tiny_penalty_on_wide_data_keeps_fewer_features_than_rows(p):
    X, y = make(n=50, p=p)
    lam = 1e-6 * sh.fit_path(X, y).lams[0]
    model = sh.Lasso(lam).fit(X, y)
    assert np.count_nonzero(model.coef_) <= 49
    assert Objective(X, y).gap(model.coef_[None], model.intercept_, lam) <= 1e-4


@pytest.mark.parametrize("lam", [1e-3, 1e-14])
def test_ridge_on_twelve_powers_equals_exact_arithmetic(lam):
    x = np.linspace(1000, 2000, 40)
    X, y = x[:, None] ** np.arange(1, 13), np.sin(x / 150)
    exact = np.vectorize(Fraction)
    Z = exact(X) - exact(X).sum(0) / 40
    A = Z.T @ np.column_stack([Z, exact(y)]) / 40
    A[np.diag_indices(12)] *= 1 + Fraction(lam)
    for i in range(12):
        A[i] /= A[i, i]
        A[np.arange(12) != i] -= np.outer(np.delete(A[:, i], i), A[i])
    np.testing.assert_allclose(sh.Ridge(lam).fit(X, y).coef_, A[:, -1].astype(float), rtol=2e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_huge_columns_do_not_overflow(l1_ratio):
    X, y = make("binomial")
    X[:, 0] *= 1e6
    shares = sh.LogisticRegression(l1_ratio=l1_ratio, standardize=False).fit(X, y).predict_proba(1e3 * X)
    assert ((shares >= 0) & (shares <= 1)).all()


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("classes", [2, 3])
def test_separable_classes_give_a_finite_model_unless_unpenalised(classes, l1_ratio):
    X = make()[0]
    y = np.digitize(X[:, 0], [0, 1.5][: classes - 1])
    for lam in ("cv", 1e-8):
        model = sh.LogisticRegression(lam, l1_ratio=l1_ratio, cv=3).fit(X, y)
        assert np.isfinite(model.coef_).all()
        assert model.score(X, y) > 0.97
    with pytest.raises(sh.InputError, match="separation"):
        sh.LogisticRegression(0, l1_ratio=l1_ratio).fit(X, y)


def test_a_rare_level_with_one_class_is_separation_too():
    X, y = make("binomial")
    rare = (y == 1) & (np.arange(len(y)) < 12)
    with pytest.raises(sh.InputError, match="separation"):
        sh.LogisticRegression(0).fit(np.column_stack([X, rare]), y)


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("free", [2, 8])
def test_free_features_start_at_their_least_squares_values(free, l1_ratio):
    X, y = make()
    path = sh.fit_path(X, y, l1_ratio=l1_ratio, penalty_factor=np.arange(8) >= free)
    expected = np.linalg.lstsq(np.column_stack([X[:, :free], np.ones(len(y))]), y)[0][:-1]
    np.testing.assert_allclose(
        path.coefs[0, :free], expected, atol=1e-2 if l1_ratio == 0 and free == 2 else 1e-9
    )


def test_an_infinite_factor_drops_a_feature():
    X, y = make()
    model = sh.Ridge(0.1, penalty_factor={0: np.inf}).fit(X, y)
    np.testing.assert_allclose(model.coef_, np.r_[0, sh.Ridge(0.1).fit(X[:, 1:], y).coef_])


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_given_values_come_back_sorted_with_their_repeats(family):
    X, y = make(family)
    path = sh.fit_path(X, y, family, lams=[0.01, 0, 0.1, 0.01, 50, 0], tol=1e-9)
    assert path.lams.tolist() == [50, 0.1, 0.01, 0.01, 0, 0]
    for lam, coef in zip(path.lams, path.coefs, strict=True):
        np.testing.assert_allclose(coef, sh.fit_path(X, y, family, lams=[lam], tol=1e-9).coefs[0], atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_memory_follows_the_entries_of_a_very_wide_matrix(l1_ratio):
    rng = np.random.default_rng(0)
    X = sp.csr_array(
        (rng.normal(size=15_000), rng.integers(0, 2_000_000, 15_000), np.arange(301) * 50), (300, 2_000_000)
    )
    y = rng.normal(size=300)
    tracemalloc.start()
    path = sh.fit_path(X, y, l1_ratio=l1_ratio)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sp.issparse(path.coefs) and path.coefs.shape == (100, 2_000_000) and peak < 300e6
    assert np.mean((X @ path.coef(99)[0] + path.intercepts[99] - y) ** 2) == pytest.approx(
        path.training_error[99]
    )


def test_rows_with_almost_no_curvature_still_shape_a_sampled_hessian():
    rng = np.random.default_rng(0)
    claimed = rng.random(40_000) < 0.07
    X, y = np.column_stack([claimed, rng.normal(size=(40_000, 8))]), claimed * (1 + rng.poisson(0.07, 40_000))
    path = sh.fit_path(X, y, "poisson")
    assert path.gaps.max() <= 1e-4
    assert np.exp(path.intercepts[-1] + path.coefs[-1, 0]) == pytest.approx(y[claimed].mean(), rel=1e-2)


@pytest.mark.parametrize("seed", range(3))
def test_a_deep_path_on_separable_classes_stays_certified(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(156, 44)) + 2 * rng.normal(size=(156, 1))
    y = (X[:, :4] @ rng.normal(size=(4, 3)) + rng.gumbel(size=(156, 3)) / 2).argmax(1)
    path = sh.fit_path(X, y, "multinomial", lams=np.geomspace(0.3, 1e-7, 100))
    assert Objective(X, y, "multinomial").gap(path.coef(99), path.intercepts[99], 1e-7) <= 1e-4


@pytest.mark.parametrize("seed", range(6))
def test_a_lone_tiny_lam_is_reached_on_separable_classes(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(150, 2))
    X = np.column_stack([x[:, 0] ** i * x[:, 1] ** j for i in range(9) for j in range(9 - i)][1:])
    y = (x**2).sum(1) + rng.normal(size=150) / 3 > 1.4
    assert sh.fit_path(X, y, "binomial", 1.0, [1e-7]).gaps[0] <= 1e-4


def test_a_free_feature_is_centred_over_the_classes_like_the_intercept():
    X, y = make("multinomial", 200, 5)
    path = sh.fit_path(X, y, "multinomial", 1.0, penalty_factor=[0, 1, 1, 1, 1])
    np.testing.assert_allclose(path.coefs[..., 0].sum(1), 0, atol=1e-12)
    assert np.abs(path.coefs[..., 0]).max() > 0.05


@pytest.mark.parametrize("name", LOG_LINK)
@pytest.mark.parametrize("side", [-1, 1])
def test_a_loss_never_falls_again_where_the_mean_is_out_of_range(name, side):
    family, eta = FAMILIES[name], side * np.geomspace(5, 1e40, 200)
    assert (np.diff(family.terms(3.0, eta, family.shape)[0]) >= 0).all()


@pytest.mark.parametrize("seed", [2, 9, 39])
def test_a_leap_down_a_cox_path_with_more_levels_than_rows_converges(seed):
    rng = np.random.default_rng(seed)
    X = np.hstack([rng.zipf(1.3, (150, 1)) % count == np.arange(count) for count in (2, 5, 30, 200, 60)])
    times = np.ceil(rng.exponential(12 / np.exp(X @ rng.normal(size=297) / 2)))
    y, weights = np.column_stack([times, rng.random(150) < 0.7]), rng.choice([0.1, 1, 7], 150)
    assert sh.fit_path(X, y, "cox", 1.0, [0.03, 0.003], sample_weight=weights, tol=1e-9).gaps.max() <= 1e-9


def test_wide_sparse_ridge_on_constant_columns_gives_what_dense_does():
    X, y = np.full((17, 130), 3.0), np.arange(17) % 2
    dense, sparse = (
        sh.fit_path(given, y, "binomial", 0.0, [0.1] * 40, fit_intercept=False)
        for given in (X, sp.csc_array(X))
    )
    np.testing.assert_allclose(sparse.training_error, dense.training_error)


@pytest.mark.parametrize(("family", "options"), [("poisson", {}), ("negative_binomial", {"dispersion": 0.5})])
def test_a_level_with_only_zeros_leaves_a_relaxed_path_certified(family, options):
    rng = np.random.default_rng(0)
    X = rng.zipf(1.3, (200, 1)) % 40 == np.arange(40)
    y = rng.poisson(np.exp(X @ rng.normal(size=40) / 2))
    assert sh.fit_path(X, y, family, 0.05, relax=True, **options).gaps.max() <= 1e-4


@pytest.mark.parametrize("seed", [2, 4, 6])
def test_the_rounding_of_many_like_rows_does_not_stall_a_tight_fit(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(40000, 5)) * (rng.random((40000, 5)) < 0.01)
    y = rng.poisson(np.exp(2 * X[:, 0] - 3))
    assert sh.fit_path(X, y, "poisson", 1.0, [1e-3, 1e-5], tol=1e-9).gaps.max() <= 1e-9
