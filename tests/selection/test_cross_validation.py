import numpy as np
import pytest
import scipy.sparse as sp
from reference import FAMILIES, Objective, fixed_folds, make
from sklearn.model_selection import KFold, RepeatedKFold, ShuffleSplit, TimeSeriesSplit

import shrinkage as sh
from shrinkage.design.dense import DenseMatrix

LAMS = np.geomspace(0.5, 0.02, 8)


def separate_fits(X, y, family, l1_ratio, folds, weights, lams=LAMS, **options):
    """Each fold's held-out error from a fit that never sees the other rows."""
    whole, errors = Objective(X, y, family), []
    for train, test in folds:
        path = sh.fit_path(
            X[train], y[train], family, l1_ratio, lams, sample_weight=weights[train], tol=1e-10, **options
        )
        whole.w = np.bincount(test, weights[test], len(y)) / weights[test].sum()
        errors.append([whole.loss(X @ path.coef(i).T + path.intercepts[i]) for i in range(len(lams))])
    return np.array(errors) * (2 if family == "gaussian" else 1)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("shape", [(100, 6), (48, 900)])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("family", FAMILIES)
def test_a_fold_equals_a_separate_fit_on_its_training_rows(family, l1_ratio, shape, container):
    X, y = make(family, *shape, density=0.6)
    X[0, 0] = 1e7  # One fold's scaling must not know of this.
    X[:, 4] = 0.1 * (np.arange(len(y)) != 1)  # Constant where row 1 is held out.
    folds, weights = fixed_folds(len(y)), np.random.default_rng(0).uniform(0.5, 2, len(y))
    cv = sh.cv_path(container(X), y, family, l1_ratio, LAMS, folds, sample_weight=weights, tol=1e-10)
    expected = separate_fits(X, y, family, l1_ratio, folds, weights)
    np.testing.assert_allclose(cv.fold_errors, expected, rtol=1e-4)
    shares = np.array([weights[test].sum() for _, test in folds]) / weights.sum()
    np.testing.assert_allclose(cv.mean, shares @ expected, rtol=1e-4)
    np.testing.assert_allclose(cv.se, np.sqrt(shares @ (expected - cv.mean) ** 2 / 3), rtol=1e-3)
    null = separate_fits(X, y, family, 1, folds, weights, [1e9])
    assert cv.null_mean == pytest.approx((shares @ null)[0])


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "splitter",
    [KFold(3), TimeSeriesSplit(3), ShuffleSplit(3, train_size=0.5, test_size=0.2, random_state=0),
     RepeatedKFold(n_splits=2, n_repeats=2, random_state=0)],
)  # fmt: skip
def test_any_splitter_is_followed(splitter, fit_intercept):
    X, y = make()
    expected = separate_fits(
        X, y, "gaussian", 1, splitter.split(X), np.ones(len(y)), fit_intercept=fit_intercept
    )
    np.testing.assert_allclose(
        sh.cv_path(X, y, lams=LAMS, cv=splitter, fit_intercept=fit_intercept).fold_errors, expected
    )


def test_tall_least_squares_reads_the_rows_once(monkeypatch):
    read, gather = [], DenseMatrix.gather
    monkeypatch.setattr(
        DenseMatrix, "gather", lambda self, rows, *rest: read.append(len(rows)) or gather(self, rows, *rest)
    )
    sh.cv_path(*make(n=60_000, p=5), cv=20)
    assert 60_000 <= sum(read) <= 65_000  # The sample of held-out predictions is the rest.


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_whole_weights_give_the_curve_of_repeated_rows(family):
    X, y = make(family)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    source = np.arange(len(y)).repeat(weights)
    folds = [(np.flatnonzero(source % 4 != k), np.flatnonzero(source % 4 == k)) for k in range(4)]
    weighted = sh.cv_path(X, y, family, cv=fixed_folds(len(y)), sample_weight=weights, tol=1e-9)
    repeated = sh.cv_path(X[source], y[source], family, cv=folds, tol=1e-9)
    np.testing.assert_allclose(weighted.lams, repeated.lams)
    np.testing.assert_allclose(weighted.mean, repeated.mean, rtol=1e-6)
    assert weighted.index_min == repeated.index_min


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(30, 5), (20, 70)])
def test_ridge_leave_one_out_equals_leaving_each_row_out(shape, fit_intercept, weighted, container):
    X, y = make("gaussian", *shape)
    weights = 1e9 * np.random.default_rng(0).uniform(0.2, 3, len(y)) if weighted else np.ones(len(y))
    options = {
        "standardize": False,
        "fit_intercept": fit_intercept,
        "penalty_factor": np.arange(shape[1]) % 40,
    }
    cv = sh.cv_path(container(X), y, l1_ratio=0, lams=LAMS, cv="loo", sample_weight=weights, **options)
    expected = separate_fits(X, y, "gaussian", 0, fixed_folds(len(y), len(y)), weights, **options)
    np.testing.assert_allclose(cv.mean, weights @ expected / weights.sum(), rtol=1e-7)
    np.testing.assert_allclose((cv.held_out.predictions - y) ** 2, expected.T, rtol=1e-5, atol=1e-9)


@pytest.mark.parametrize("family", FAMILIES)
def test_held_out_predictions_give_the_curve(family):
    X, y = make(family)
    cv = sh.cv_path(X, y, family, lams=LAMS)
    predictions = cv.held_out.predictions[3]
    if family == "gaussian":
        errors = (predictions - y) ** 2
    else:
        errors = -np.log(
            np.abs(1 - y - predictions) if family == "binomial" else predictions[np.arange(len(y)), y]
        )
    assert errors.mean() == pytest.approx(cv.mean[3])


def test_the_rules_pick_the_least_error_and_one_standard_error_above_it():
    X, y = make()
    cv = sh.cv_path(X, y)
    assert sh.Lasso().fit(X, y).lam_ == cv.lams[cv.mean.argmin()]
    within = cv.mean <= cv.mean.min() + cv.se[cv.mean.argmin()]
    assert sh.Lasso("1se").fit(X, y).lam_ == cv.lams[within].max() > cv.lam_min


@pytest.mark.parametrize("estimator", [sh.Ridge, sh.Lasso, sh.ElasticNet])
@pytest.mark.parametrize("noise", [1e-3, 1e-7, 0])
def test_the_grid_does_not_decide_the_answer_for_a_quiet_target(noise, estimator):
    X = make(n=200, p=10)[0]
    truth = X @ np.linspace(-1, 1, 10)
    model = estimator().fit(X, truth + noise * np.random.default_rng(1).normal(size=200))
    assert np.std(model.predict(X) - truth) < noise / 2 + 1e-9


def test_noise_is_not_learnt_and_the_grid_stops_early():
    rng = np.random.default_rng(0)
    cv = sh.cv_path(rng.normal(size=(100, 2000)), rng.normal(size=100))
    assert cv.mean.min() >= cv.null_mean - cv.null_se
    assert len(cv.lams) < 100


@pytest.mark.parametrize("rare", [[1, 1, 1], [1], [1] * 100 + [2, 2], [1] * 100 + [2]])
def test_rare_classes_get_folds_to_suit(rare):
    y = np.r_[rare, np.zeros(300 - len(rare), int)]
    model = sh.LogisticRegression().fit(make(n=300)[0], y)
    np.testing.assert_allclose(model.predict_proba(make(n=300)[0]).mean(0), np.bincount(y) / 300, atol=1e-6)


def test_tall_data_in_fortran_order_gives_the_same_folds():
    X, y = make(n=150_000, p=60)
    by_rows, by_columns = (sh.cv_path(layout, y, lams=LAMS, cv=3) for layout in (X, np.asfortranarray(X)))
    np.testing.assert_allclose(by_columns.fold_errors, by_rows.fold_errors, rtol=1e-10)


@pytest.mark.parametrize("container", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("count", [40, 70, 120])
@pytest.mark.parametrize("p", [2, 30])
def test_a_row_held_out_twice_is_scored_twice(p, count, family, container):
    X, y = make(family, 120, p)
    train, test = np.arange(60, 120), np.r_[0, 0, 2:count]
    found = sh.cv_path(container(X), y, family, 1.0, [0.05, 0.01], [(train, test)] * 2, tol=1e-10)
    alone = sh.fit_path(X[train], y[train], family, 1.0, [0.05, 0.01], tol=1e-10)
    for i, error in enumerate(found.mean):
        eta = X[test] @ np.ravel(alone.coef(i)) + alone.intercepts[i]
        losses = (y[test] - eta) ** 2 if family == "gaussian" else np.logaddexp(0, eta) - y[test] * eta
        assert error == pytest.approx(losses.mean(), rel=1e-4)
