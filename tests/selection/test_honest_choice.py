"""What is learnt inside folds equals separate fits, and each score equals scikit-learn's."""

import numpy as np
import pytest
from reference import Objective, fixed_folds, make
from sklearn import metrics
from sklearn.model_selection import KFold, cross_val_score

import shrinkage as sh

LAMS = np.array([0.2, 0.06, 0.02, 0.005])
FOLDS = fixed_folds(120)


def separate_fits(X, y, family, folds=FOLDS, **options):
    """For each fold and lam: the held-out rows, and their η from a fit that never saw them."""
    for train, test in folds:
        if options.get("adaptive"):  # Its first fit is validated on the other folds.
            others = [np.isin(train, held_out) for _, held_out in folds if held_out is not test]
            options["cv"] = [(np.flatnonzero(~own), np.flatnonzero(own)) for own in others]
        fit = (lambda *given, **named: sh.cv_path(*given, **named).path) if "cv" in options else sh.fit_path
        path = fit(X[train], y[train], family, lams=LAMS, tol=1e-10, **options)
        yield test, [X[test] @ path.coef(i).T + path.intercepts[i] for i in range(len(LAMS))]


def held_out_errors(X, y, family, folds=FOLDS, **options):
    whole, scale = Objective(X, y, family), 1 if family in ("binomial", "multinomial") else 2
    errors = []
    for test, etas in separate_fits(X, y, family, folds, **options):
        whole.w, eta = np.bincount(test, minlength=len(X)) / len(test), np.zeros(whole.Y.shape)
        errors.append([])
        for eta[test] in etas:
            errors[-1].append(scale * whole.loss(eta))
    return np.array(errors)


OPTIONS = {
    "adaptive": {"adaptive": True},
    "refit": {"relax": 0.0},
    "blend": {"relax": 0.5},
    "groups": {"feature_groups": np.arange(8) // 2},
    "bounds": {"lower": -0.1, "upper": 0.2},
}


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson", "gamma"])
def test_folds_equal_separate_fits(family, option):
    X, y = make(family)
    cv = sh.cv_path(X, y, family, lams=LAMS, cv=FOLDS, tol=1e-10, **OPTIONS[option])
    np.testing.assert_allclose(cv.fold_errors, held_out_errors(X, y, family, **OPTIONS[option]), rtol=1e-4)


def test_the_blend_with_the_least_held_out_error_is_chosen():
    X, y = make("gaussian", p=40)
    cv = sh.cv_path(X, y, lams=LAMS, cv=FOLDS, relax=True, tol=1e-10)
    errors = {blend: held_out_errors(X, y, "gaussian", relax=blend).mean(0) for blend in cv.by_blend}
    assert {0, 1} < set(errors)
    for blend, mean in errors.items():
        np.testing.assert_allclose(cv.by_blend[blend], mean, rtol=1e-5)
    assert cv.path.blend == min(errors, key=lambda blend: errors[blend].min())


@pytest.mark.parametrize("shape", [(200, 10), (40, 300)])
def test_a_full_refit_is_least_squares_on_the_features_of_the_lasso(shape):
    X, y = make("gaussian", *shape)
    lasso, refit = (sh.fit_path(X, y, lams=10 * LAMS[:3], relax=relax, tol=1e-10) for relax in (False, 0.0))
    for used, coef in zip(lasso.coefs != 0, refit.coefs, strict=True):
        np.testing.assert_allclose(coef[used], np.linalg.lstsq((X - X.mean(0))[:, used], y)[0], rtol=1e-6)
        assert not coef[~used].any()


def test_a_list_of_mixes_is_searched_on_the_same_folds():
    X, y = make("gaussian", p=60)
    least = {mix: sh.cv_path(X, y, l1_ratio=mix, cv=FOLDS).mean.min() for mix in (0.05, 1.0, 0.4)}
    assert sh.ElasticNet(l1_ratio=list(least), cv=FOLDS).fit(X, y).l1_ratio_ == min(least, key=least.get)


@pytest.mark.parametrize(
    ("family", "l1_ratio"), [("gaussian", 1), ("binomial", 1), ("binomial", 0), ("poisson", 0.5)]
)
def test_approximate_leave_one_out_is_close_to_the_exact_one(family, l1_ratio):
    X, y = make(family, 150, 12)
    folds = fixed_folds(150, 150)
    exact = held_out_errors(X, y, family, folds, l1_ratio=l1_ratio).mean(0)
    cv = sh.cv_path(X, y, family, l1_ratio, LAMS, "loo")
    np.testing.assert_allclose(cv.mean, exact, rtol=0.03)
    # The training error would pass a loose comparison too, so most of its optimism must be gone.
    assert np.abs(cv.mean - exact).sum() < 0.2 * (exact - cv.path.training_error).sum()


def chance(eta):
    return 1 / (1 + np.exp(-eta[:, 0]))


SCORES = [
    ("gaussian", "mae", lambda y, eta: metrics.mean_absolute_error(y, eta)),
    ("gaussian", metrics.get_scorer("r2"), lambda y, eta: metrics.r2_score(y, eta)),
    ("poisson", "mse", lambda y, eta: metrics.mean_squared_error(y, np.exp(eta))),
    ("poisson", "deviance", lambda y, eta: metrics.mean_poisson_deviance(y, np.exp(eta[:, 0]))),
    ("tweedie", "deviance", lambda y, eta: metrics.mean_tweedie_deviance(y, np.exp(eta[:, 0]), power=1.5)),
    ("binomial", "auc", lambda y, eta: metrics.roc_auc_score(y, eta)),
    ("binomial", "accuracy", lambda y, eta: metrics.accuracy_score(y, eta > 0)),
    ("binomial", metrics.get_scorer("f1"), lambda y, eta: metrics.f1_score(y, eta > 0)),
    (
        "binomial",
        metrics.get_scorer("neg_brier_score"),
        lambda y, eta: -metrics.brier_score_loss(y, chance(eta)),
    ),
    ("multinomial", "accuracy", lambda y, eta: metrics.accuracy_score(y, eta.argmax(1))),
]


@pytest.mark.parametrize(("family", "scoring", "measure"), SCORES)
def test_scores_equal_scikit_learns(family, scoring, measure):
    X, y = make(family)
    cv = sh.cv_path(X, y, family, lams=LAMS, cv=FOLDS, scoring=scoring, tol=1e-10)
    expected = np.array(
        [[measure(y[test], eta) for eta in etas] for test, etas in separate_fits(X, y, family)]
    )
    np.testing.assert_allclose(cv.fold_errors, expected, rtol=1e-4)
    best = np.min if scoring in ("mae", "mse", "deviance") else np.max
    assert expected.mean(0)[cv.index_min] == pytest.approx(best(expected.mean(0)))


@pytest.mark.parametrize("options", [{}, {"adaptive": True}, {"relax": True}], ids=str)
def test_the_nested_error_is_that_of_the_whole_procedure_on_unseen_rows(options):
    X, y = make("gaussian", p=30)
    lasso = sh.Lasso(cv=KFold(4), **options)
    separate = -cross_val_score(lasso, X, y, cv=KFold(4), scoring="neg_mean_squared_error")
    assert lasso.set_params(nested=True).fit(X, y).nested_.mean == pytest.approx(separate.mean(), rel=1e-4)


@pytest.mark.parametrize("ties", ["breslow", "efron"])
def test_a_cox_fold_is_judged_by_what_its_rows_add_to_the_partial_likelihood(ties):
    X, y = make("start_stop")
    cv = sh.cv_path(X, y, "cox", lams=LAMS, cv=FOLDS, ties=ties, tol=1e-10)
    for errors, (train, test) in zip(cv.fold_errors, FOLDS, strict=True):
        path = sh.fit_path(X[train], y[train], "cox", lams=LAMS, ties=ties, tol=1e-10)
        whole, part = Objective(X, y, "cox", ties=ties), Objective(X[train], y[train], "cox", ties=ties)
        added = [
            len(X) * whole.value(coef, 0, 0) - len(train) * part.value(coef, 0, 0) for coef in path.coefs
        ]
        np.testing.assert_allclose(errors, 2 * np.array(added) / len(test), rtol=1e-5)


def test_leave_one_out_does_not_flatter_a_lasso_that_nearly_fits_every_row():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(60, 200))
    y = Z[:, :3].sum(1) + rng.normal(size=60)
    quick, exact = (sh.cv_path(Z, y, cv=cv) for cv in ("loo", 60))
    assert (quick.lam_min, quick.mean.min()) == pytest.approx((exact.lam_min, exact.mean.min()))


def test_a_model_with_no_features_reports_the_error_of_the_intercept_alone():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=40), rng.normal(size=40)
    y += x
    x[0], y[0] = -1e4, y.mean()  # It hides x from the whole fit. The fold without it extrapolates to it.
    fitted = sh.Lasso().fit(x[:, None], y)
    assert not fitted.coef_.any() and fitted.cv_.mean.min() > 10 * fitted.cv_.null_mean
    assert fitted.model_.held_out_error.mean == fitted.cv_.null_mean
