"""Streamed arrays against CVXPY and against the fit in memory."""

import numpy as np
import pytest
import streamed
from reference import FAMILIES, Objective, fixed_folds, make
from sklearn.linear_model import TweedieRegressor

import shrinkage as sh
from shrinkage.api import fitting
from shrinkage.io import pieces
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations

CASES = {
    "lasso": {},
    "ridge": {"l1_ratio": 0.0},
    "free and dropped features": {"l1_ratio": 0.5, "penalty_factor": [0, 1, 2, np.inf, 1, 0]},
    "raw units, no intercept": {"standardize": False, "fit_intercept": False},
}


def rows_of(family, n=400):
    X, y = make(family, n, 6)
    rng = np.random.default_rng(1)
    offset = None if family == "multinomial" else rng.normal(size=n) / 2
    return Observations(X, y, rng.integers(0, 4, n), offset, np.arange(n) % 4)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("family", FAMILIES)
def test_model_and_curve_equal_those_in_memory(family, case):
    rows, settings = (
        rows_of(family),
        {"family": family, "lams": [0.3, 0.1, 0.01, 0.001], "tol": 1e-7} | CASES[case],
    )
    ours = streamed.fit_model(rows, ModelSpec(**settings))
    theirs = fitting.fit_model(rows, ModelSpec(cv=fixed_folds(400), **settings))
    assert ours.lam == theirs.lam and ours.cv.fold_gaps.max() <= 1e-7
    np.testing.assert_allclose(ours.coef, theirs.coef, atol=1e-6)
    np.testing.assert_allclose(ours.intercept, theirs.intercept, atol=1e-6)
    np.testing.assert_allclose(ours.cv.fold_errors, theirs.cv.fold_errors, rtol=1e-4)
    np.testing.assert_allclose(ours.cv.null_mean, theirs.cv.null_mean, rtol=1e-6)
    np.testing.assert_array_equal(ours.cv.held_out.rows, theirs.cv.held_out.rows)
    np.testing.assert_allclose(ours.cv.held_out.y, theirs.cv.held_out.y)
    np.testing.assert_allclose(ours.cv.held_out.predictions, theirs.cv.held_out.predictions, atol=1e-3)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
@pytest.mark.parametrize("family", ["binomial", "multinomial"])
@pytest.mark.parametrize("tol", [0.5, 1e-4])
def test_gap_is_at_least_the_distance_to_the_optimum(family, l1_ratio, tol):
    X, y = make(family, 150, 5)
    factors = [0, 1, 1, 1, 1]
    options = ModelSpec(family=family, l1_ratio=l1_ratio, lams=[0.1, 0.004], tol=tol, penalty_factor=factors)
    path, objective = (
        streamed.fit_path(Observations(X, y), options),
        Objective(X, y, family, l1_ratio, penalty_factor=factors),
    )
    for i, lam in enumerate(path.lams):
        best = objective.value(*objective.optimum(lam), lam)
        excess = (
            objective.value(path.coef(i), np.atleast_1d(path.intercepts[i]), lam) - best
        ) / path.null_error
        assert excess - 1e-9 <= path.gaps[i] <= tol and excess <= tol / 100


@pytest.mark.parametrize("family", FAMILIES)
def test_automatic_grid_and_an_unpenalised_end_equal_those_in_memory(family, monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 10**6)
    X, y = make(family, 400, 4)
    np.testing.assert_allclose(
        streamed.fit_path(Observations(X, y), ModelSpec(family)).lams, sh.fit_path(X, y, family).lams
    )
    lams = [0, 0.1, 0.1, 0.01]
    ours = streamed.fit_path(Observations(X, y), ModelSpec(family, lams=lams, tol=1e-8))
    np.testing.assert_allclose(
        ours.training_error, sh.fit_path(X, y, family, lams=lams, tol=1e-8).training_error, rtol=1e-5
    )


def test_least_squares_takes_one_pass_and_keeps_its_digits_far_from_zero(passes, monkeypatch):
    monkeypatch.setattr("shrinkage.selection.dealing.FEW_UNITS", 100)
    X, y = make(n=3000)
    X = (X + 1e9) - 1e9  # So that the shift below is exact.
    near = streamed.cv_path(Observations(X, y), ModelSpec())
    assert len(passes) == 1
    far = streamed.cv_path(Observations(X + 1e9, y), ModelSpec())
    np.testing.assert_allclose(far.path.coefs, near.path.coefs, atol=1e-11)
    np.testing.assert_allclose(far.mean, near.mean, rtol=1e-7)


def test_an_outlier_in_one_fold_costs_the_others_nothing():
    X, y = make(n=400)
    X[0, 0] = 1e12
    ours = streamed.cv_path(Observations(X, y, groups=np.arange(400) % 4), ModelSpec(lams=[0.01]))
    train, test = fixed_folds(400)[0]
    alone = sh.Lasso(0.01).fit(X[train], y[train]).predict(X[test])
    np.testing.assert_allclose(ours.held_out.predictions[0, test], alone, rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.0])
def test_logistic_cross_validation_at_100_features_takes_at_most_30_passes(passes, monkeypatch, l1_ratio):
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 10**6)
    spec = ModelSpec("binomial", l1_ratio, lams=np.geomspace(0.3, 3e-4, 100))
    model = streamed.fit_model(Observations(*make("binomial", 3000, 100)), spec)
    assert len(passes) <= 30 and len(model.cv.lams) > 50
    assert max(model.cv.fold_gaps.max(), model.path.gaps.max()) <= 1e-4


@pytest.mark.parametrize("groups", [None, np.arange(900) // 7])
def test_folds_depend_on_the_seed_and_not_on_the_blocks(monkeypatch, groups):
    rows = Observations(*make(n=900), groups=groups)
    first, reseeded = (streamed.cv_path(rows, ModelSpec(random_state=seed)).fold_errors for seed in (0, 1))
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 333)
    np.testing.assert_allclose(streamed.cv_path(rows, ModelSpec()).fold_errors, first, rtol=1e-10)
    assert len(first) == 10 and np.abs(reseeded - first).max() > 0.1


def test_the_kept_rows_are_a_sample_that_does_not_depend_on_the_blocks(monkeypatch):
    rows, kept = Observations(*make(n=30_000, p=3)), []
    for cells in (6000, 10**6):
        monkeypatch.setattr(pieces, "CHUNK_CELLS", cells)
        kept.append(streamed.cv_path(rows, ModelSpec(lams=[0.1])).held_out)
    assert len(kept[0].rows) == 5000 and abs(kept[0].rows.mean() - 15_000) < 500
    np.testing.assert_array_equal(kept[0].rows, kept[1].rows)
    np.testing.assert_array_equal(kept[0].y, rows.y[kept[0].rows])


def test_constant_target_and_constant_column():
    X, y = make()
    X[:, 2] = 0.1
    assert streamed.fit_model(Observations(X, y), ModelSpec()).coef[0, 2] == 0
    model = streamed.fit_model(Observations(X, 0 * y + 3), ModelSpec())
    assert model.intercept == 3 and not model.coef.any()


def test_separation_is_named():
    X, _ = make()
    with pytest.raises(sh.InputError, match="separation"):
        streamed.fit_model(Observations(X, X[:, 0] > 0), ModelSpec("binomial", lam=0))


def test_subsampled_hessians_change_no_solution(passes, monkeypatch):
    monkeypatch.setattr(pieces, "CHUNK_CELLS", 10**5)
    X, y = make("binomial", 30_000, 4)
    path = streamed.fit_path(Observations(X, y), ModelSpec("binomial", lams=[0.1, 0.001], tol=1e-9))
    assert any(request.stride > 1 for one in passes[1:] for request in one.requests)
    np.testing.assert_allclose(
        path.coefs[1], sh.LogisticRegression(0.001, l1_ratio=1).fit(X, y).coef_[0], atol=1e-6
    )


@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_counts_and_amounts_agree_with_scikit_learn(family, power):
    X, signal = make(n=300, p=4)
    y = np.random.default_rng(0).poisson(np.exp(signal / 8)) + 1.0 * (family == "gamma")
    options = ModelSpec(family, 0.0, lams=[0.1], cv=3, standardize=False)
    peer = TweedieRegressor(power=power, link="log", alpha=0.1, solver="newton-cholesky", tol=1e-12).fit(X, y)
    np.testing.assert_allclose(streamed.fit_model(Observations(X, y), options).coef[0], peer.coef_, atol=1e-7)
    with pytest.raises(sh.InputError, match=f"{family} family takes"):
        streamed.fit_model(Observations(X, y - 1), options)


@pytest.mark.parametrize(
    "settings",
    [
        {"family": "tweedie", "power": 1.2},
        {"family": "tweedie", "power": 1},
        {"family": "tweedie", "power": 2},
        {"family": "negative_binomial", "dispersion": 0.7},
    ],
)
def test_a_family_keeps_its_own_parameter(settings):
    X, signal = make(n=300, p=4)
    y = np.random.default_rng(0).poisson(np.exp(signal / 8)) + 1.0 * (settings.get("power") == 2)
    given, options = Observations(X, y, groups=np.arange(300) % 3), ModelSpec(lams=[0.05], cv=3, **settings)
    ours, held = streamed.fit_model(given, options), fitting.fit_model(given, options)
    assert (ours.family, ours.shape) == (held.family, held.shape)
    assert type(ours.path) is type(held.path)
    np.testing.assert_allclose(ours.coef, held.coef, atol=1e-7)
    np.testing.assert_allclose(ours.cv.mean, held.cv.mean, rtol=1e-3)


@pytest.mark.parametrize(("family", "common"), [("binomial", 1), ("multinomial", 2), ("poisson", 1)])
def test_a_fold_with_all_of_a_rare_class_stays_in_training(family, common):
    X, y = make(n=200, p=3)[0], np.arange(200) // 7 % common
    y[17] = common
    groups, options = np.arange(200) % 4, ModelSpec(family, lams=[0.1, 0.03], cv=4, tol=1e-8)
    ours = streamed.cv_path(Observations(X, y, groups=groups), options)
    splits = [(np.flatnonzero(groups != k), np.flatnonzero(groups == k)) for k in (0, 2, 3)]
    held = sh.cv_path(X, y, family, lams=[0.1, 0.03], cv=splits, tol=1e-8)
    assert ours.n_folds == 3
    np.testing.assert_allclose(ours.mean, held.mean, rtol=1e-3)
    np.testing.assert_array_equal(ours.held_out.rows, np.flatnonzero(groups != 1))
