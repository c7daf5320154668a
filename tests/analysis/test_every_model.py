"""Each tool on each family and kind of penalty."""

import json

import numpy as np
import pytest

import shrinkage as sh

N = 400
ESTIMATORS = {
    "poisson": sh.PoissonRegression,
    "negative_binomial": sh.NegativeBinomialRegression,
    "gamma": sh.GammaRegression,
    "tweedie": sh.TweedieRegression,
    "multigaussian": sh.Lasso,
    "huber": sh.HuberRegression,
    "cox": sh.CoxRegression,
    "binomial": sh.LogisticRegression,
}


def problem(family, product=0.0, n=N, p=5):
    """X, y and the other arguments of `fit`. Only x1, x3 and perhaps x0·x2 matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, p))
    eta = 0.7 * X[:, 1] - 0.7 * X[:, 3] + product * X[:, 0] * X[:, 2]
    if family == "multigaussian":
        return X, eta[:, None] * [1, -2] + rng.normal(size=(n, 2)), {}
    if family == "huber":
        return X, 50 * (eta + 0.5 * rng.standard_t(4, n)), {}
    if family == "binomial":
        trials = rng.integers(1, 6, n)
        return X, rng.binomial(trials, 1 / (1 + np.exp(-2 * eta))) / trials, {"trials": trials}
    if family == "cox":
        strata = rng.integers(2, size=n)
        time = rng.exponential(np.exp(-eta - 3 * strata))
        return X, np.column_stack([time, rng.random(n) < 0.8]), {"strata": strata}
    offset = rng.uniform(0, 1, n)
    mean = np.exp(eta + offset)
    y = {
        "poisson": rng.poisson(mean),
        "negative_binomial": rng.poisson(mean * rng.gamma(4, 0.25, n)),
        "gamma": 1e4 * rng.gamma(3, mean),
        "tweedie": 1e4 * rng.gamma(rng.poisson(2 * np.sqrt(mean)), np.sqrt(mean)),
    }[family]
    return X, y, {"offset": offset}


@pytest.mark.parametrize("family", ESTIMATORS)
def test_diagnosis_tells_a_missed_product_from_a_good_fit(family):
    X, y, beside = problem(family, product=0.8)
    found = sh.diagnose(ESTIMATORS[family](cv=5), X, y, **beside)
    assert (found.verdict, found.remedy.terms[0]) == ("underfit", "x0*x2")
    X, y, beside = problem(family)
    found = sh.diagnose(ESTIMATORS[family](cv=5), X, y, **beside)
    assert found.verdict == "good"
    assert found.training_error == pytest.approx(found.held_out_error, rel=0.06)
    assert 0 < found.variance < 0.05 * found.held_out_error
    json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("family", ESTIMATORS)
def test_diagnosis_finds_a_penalty_that_is_too_weak_or_too_strong(family):
    for lam, action in [(1e-4, "raise lam"), (1e6, "lower lam")]:
        X, y, beside = problem(family, n=80, p=40) if lam < 1 else problem(family)
        found = sh.diagnose(ESTIMATORS[family](lam=lam, cv=5), X, y, **beside)
        assert found.remedy.action == action


@pytest.mark.parametrize(
    "settings",
    [
        {"lower": [0, 0, 0, -5, 0]},
        {"feature_groups": [0, 0, 1, 1, 2]},
        {"feature_groups": [0, 0, 1, 1, 2], "within_groups": 0.5},
        {"relax": True},
        {"relax": 0.5, "lam": 0.05},
        {"adaptive": True},
    ],
    ids=str,
)
def test_every_kind_of_penalty_is_diagnosed_and_perturbed(settings):
    X, Y, _ = problem("multigaussian", product=1.0)
    model = sh.Lasso(cv=5, **settings)
    found = sh.diagnose(model, X, Y[:, 0])
    assert (found.verdict, found.remedy.terms[0]) == ("underfit", "x0*x2")
    X, Y, _ = problem("multigaussian")
    assert sh.diagnose(model, X, Y[:, 0]).verdict == "good"
    moved = sh.robustness(model, X, Y[:, 0], repeats=5)
    assert moved.lam == model.fit(X, Y[:, 0]).lam_
    assert moved.coef_norm[moved.index] == pytest.approx(np.linalg.norm(model.coef_ * X.std(0)), rel=0.01)


def test_values_listed_for_each_term_do_not_stop_a_diagnosis_at_other_degrees():
    X, Y, _ = problem("multigaussian", product=1.0, p=4)
    assert sh.diagnose(sh.Lasso(degree=2, cv=5, lower=np.full(14, -9.0)), X, Y[:, 0]).verdict == "good"


@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize(
    ("method", "criterion"), [("forward", "cv"), ("backward", "bic"), ("best", "bic"), ("stability", "bic")]
)
def test_subsets_hold_the_signal_and_are_refitted_as_fit_would(family, method, criterion):
    X, y, beside = problem(family)
    shape = {"dispersion": 0.25} if family == "negative_binomial" else {}
    own, theirs = ({"huber_threshold": 40}, {"threshold": 40}) if family == "huber" else (shape, shape)
    found = sh.select_features(X, y, method, criterion, family=family, cv=5, **beside, **own)
    assert found.support[[1, 3]].all() and (criterion == "cv" or found.support.sum() == 2)
    refit = ESTIMATORS[family](lam=0, **theirs).fit(X[:, found.support], y, **beside)
    np.testing.assert_allclose(found.coef[..., found.support], np.squeeze(refit.coef_), atol=1e-6)
    assert found.training_error[found.support.sum()] == pytest.approx(refit.model_.training_error, rel=1e-6)
    assert "x3" in str(found) and json.dumps(found.to_dict(), allow_nan=False)


@pytest.mark.parametrize("family", ESTIMATORS)
@pytest.mark.parametrize("method", ["forward", "backward", "best", "lasso"])
def test_subsets_obey_bounds(family, method):
    X, y, beside = problem(family)
    family, y = ("gaussian", y[:, 0]) if family == "multigaussian" else (family, y)
    y = y / 50 if family == "huber" else y
    found = sh.select_features(X, y, method, "bic", family=family, lower=0, upper=0.3, **beside)
    assert found.support[1] and not found.support[3]
    assert found.coef.min() == 0 and found.coef[1] == pytest.approx(0.3)


@pytest.mark.parametrize("method", ["forward", "backward", "best", "lasso", "stability"])
def test_a_group_of_columns_is_selected_whole(method):
    X, Y, _ = problem("multigaussian", p=6)
    found = sh.select_features(X, Y[:, 0], method, "bic", feature_groups=list("abcdab"))
    assert found.selected == ("x1", "x3", "x5")


@pytest.mark.parametrize("family", ESTIMATORS)
def test_resampled_fits_move_by_their_standard_errors(family):
    X, y, beside = problem(family)
    model = ESTIMATORS[family](lam=0).fit(X, y, **beside)
    moved = sh.robustness(model, X, y, repeats=40, lams=[0], **beside)
    errors = model.model_.standard_errors[:, 1:] * X.std(0)
    assert moved.coef_shift[0] == pytest.approx(np.linalg.norm(errors), rel=0.25)
    assert sh.robustness(model, X, y, perturb="features", repeats=2, **beside).prediction_shift[-1] > 0


def test_copies_within_a_group_do_not_make_a_fit_look_steadier():
    X, Y, _ = problem("multigaussian", n=100)
    groups = np.arange(100).repeat(9)
    alone = sh.robustness(sh.Ridge(lam=0), X, Y[:, 0], lams=[0], repeats=60)
    copied = sh.robustness(sh.Ridge(lam=0), X[groups], Y[groups, 0], lams=[0], repeats=60, groups=groups)
    assert copied.coef_shift[0] == pytest.approx(alone.coef_shift[0], rel=0.2)


def observed_errors(family, X, y, beside):
    """The errors from the curvature at the observed y, which a posterior has. The model's are at y's mean."""
    model = ESTIMATORS[family](lam=0).fit(X, y, **beside).model_
    errors = np.squeeze(model.standard_errors[:, 1:])
    if family not in ("negative_binomial", "gamma", "tweedie", "huber"):
        return errors
    loss, Z = model.fitted_family, np.column_stack([np.ones(len(X)), X])
    eta = model.linear_predictor(X, beside.get("offset"))[:, 0]
    observed, expected = (loss.terms(at, eta, loss.shape)[2] for at in (y, loss.mean(eta)))
    if family == "huber":
        inside = np.mean(np.abs(y - eta) < loss.shape)
        expected = expected * inside / (1 + Z.shape[1] / len(Z) * (1 - inside) / inside)
    observed, expected = (np.diag(np.linalg.inv(Z.T * own @ Z))[1:] for own in (observed, expected))
    return errors * np.sqrt(observed / expected)


@pytest.mark.parametrize("family", ESTIMATORS)
def test_a_weak_prior_gives_a_posterior_as_wide_as_the_standard_errors(family):
    X, y, beside = problem(family)
    errors = observed_errors(family, X, y, beside)
    for l1_ratio in (0,) if family == "multigaussian" else (0, 1):
        kind = sh.ElasticNet if family == "multigaussian" else ESTIMATORS[family]
        model = kind(lam=1e-5, l1_ratio=l1_ratio).fit(X, y, **beside)
        posterior = model.posterior(draws=1000)
        np.testing.assert_allclose(np.squeeze(posterior.sd), errors, rtol=0.15 if l1_ratio else 0.01)
        offset = {"offset": np.ones(3)} if "offset" in beside else {}
        low, high = posterior.predict_interval(X[:3], **offset)
        expected = (
            model.predict_proba(X[:3])[:, 1] if family == "binomial" else model.predict(X[:3], **offset)
        )
        assert (low < expected).all() and (expected < high).all() and "x3" in str(posterior)


def test_the_group_lasso_s_posterior_is_that_of_numerical_integration():
    X, Y, _ = problem("multigaussian", n=20)
    X, y = X[:, :2] - X[:, :2].mean(0), Y[:, 0] - Y[:, 0].mean()
    model = sh.Lasso(lam=0.3, feature_groups=[0, 0], standardize=False).fit(X, y)
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2, 201)] * 2), -1).reshape(-1, 2)
    energy = ((y - grid @ X.T) ** 2).sum(1) / 2 + 20 * 0.3 * np.sqrt(2) * np.linalg.norm(grid, axis=1)
    weights = np.exp(energy.min() - energy)
    mean = np.average(grid, 0, weights)
    posterior = model.posterior(noise_sd=1.0)
    assert posterior.mean == pytest.approx(mean, abs=0.015)
    assert posterior.sd == pytest.approx(np.sqrt(np.average((grid - mean) ** 2, 0, weights)), rel=0.06)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"lower": 0}, "bounds"), ({"relax": 0.5}, "relaxed"), ({"adaptive": True}, "count twice")],
)
def test_a_fit_that_is_no_mode_has_no_posterior(settings, reason):
    X, Y, _ = problem("multigaussian")
    with pytest.raises(sh.InputError, match=reason):
        sh.Lasso(lam=0.1, **settings).fit(X, Y[:, 0]).posterior()


def test_gross_outliers_do_not_hide_what_a_robust_fit_misses():
    X, y, _ = problem("huber", product=0.8)
    y[::20] += 1e5
    found = sh.diagnose(sh.HuberRegression(cv=5), X, y)
    assert (found.verdict, found.remedy.terms[0]) == ("underfit", "x0*x2")


def test_gross_outliers_do_not_change_a_robust_selection():
    X, y, _ = problem("huber")
    y[::20] += 1e5
    assert sh.select_features(X, y, "forward", "bic", family="huber").selected == ("x1", "x3")


@pytest.mark.parametrize("family", ["poisson", "tweedie"])
def test_the_unit_of_an_exposure_changes_no_finding(family):
    X, y, beside = problem(family)

    def findings(unit):
        exposure = {"exposure": unit * np.exp(beside["offset"])}
        model = ESTIMATORS[family](lam=0, cv=5).fit(X, y, **exposure)
        scores = sh.select_features(X, y, criterion="bic", family=family, **exposure).scores
        low, high = model.posterior().predict_interval(X[:1], exposure=np.array([unit]))
        return [
            *model.model_.standard_errors[0, 1:],
            *scores - scores[0],
            sh.robustness(model, X, y, lams=[0], repeats=3, **exposure).coef_shift[0],
            sh.diagnose(model, X, y, **exposure).learning_curve.x[-1],
            *low,
            *high,
        ]

    assert findings(365.0) == pytest.approx(findings(1.0), rel=1e-4)


@pytest.mark.parametrize("family", ["cox", "huber", "multigaussian"])
@pytest.mark.parametrize("solver", ["gd", "lbfgs"])
def test_a_classic_solver_reaches_the_same_optimum(family, solver):
    X, y, beside = problem(family)
    kind = sh.Ridge if family == "multigaussian" else ESTIMATORS[family]
    classic, usual = (kind(lam=0.05, solver=name).fit(X, y, **beside) for name in (solver, "auto"))
    np.testing.assert_allclose(classic.coef_, usual.coef_, rtol=1e-3)


@pytest.mark.parametrize(
    ("family", "settings"),
    [("cox", {}), ("huber", {}), ("poisson", {"lower": 0}), ("poisson", {"feature_groups": [0] * 5})],
)
def test_a_budget_is_met_exactly(family, settings):
    X, y, beside = problem(family)
    model = ESTIMATORS[family](l1_ratio=1, budget=0.4, **settings).fit(X, y, **beside)
    standardised = model.coef_ * X.std(0)
    size = (
        np.sqrt(5) * np.linalg.norm(standardised) if "feature_groups" in settings else abs(standardised).sum()
    )
    assert size == pytest.approx(0.4)


@pytest.mark.parametrize("tool", [sh.diagnose, sh.robustness])
def test_an_additive_model_is_refused_and_not_taken_for_a_linear_one(tool):
    X = np.random.default_rng(0).normal(size=(50, 2))
    with pytest.raises(sh.InputError, match="takes a linear estimator"):
        tool(sh.AdditiveRegressor(), X, X[:, 0] ** 2)
