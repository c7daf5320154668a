from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize_scalar

import shrinkage as sh
from shrinkage.api.memory_engine import prepare
from shrinkage.errors import InputError
from shrinkage.path.collect import collect
from shrinkage.selection.scored_path import score_path
from shrinkage.spec.model_spec import ModelSpec
from shrinkage.targets.observations import Observations


def problem(n=100, p=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p))
    return X, X[:, :3] @ [2, -2, 1] + rng.normal(size=n)


def choose(X, y, weights=None, **settings):
    options = ModelSpec(**settings)
    solver = prepare(Observations(X, y, weights), options).solver(100)
    scored = score_path(solver, options.lam, options.sorted_lams(), options.tol)
    path, best = collect(solver, scored.solutions, len(scored.df)), scored.solutions[scored.values.argmin()]
    return SimpleNamespace(values=scored.values, df=scored.df, path=path, solution=best)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_degrees_of_freedom_are_the_sensitivity_of_the_fit_to_y(l1_ratio):
    X, y = problem(25)
    settings = {"l1_ratio": l1_ratio, "standardize": False, "penalty_factor": [0, 2, 1, 1, 1, 1, 1, 1]}
    chosen = choose(X, y, lam="bic", lams=[0.3], **settings)
    fitted = [sh.ElasticNet(lam=0.3, **settings).fit(X, y + d).predict(X) for d in np.eye(26, 25) * 1e-4]
    df = np.trace(np.array(fitted[:-1]) - fitted[-1]) / 1e-4
    assert chosen.df[0] == pytest.approx(df, abs=1e-3)
    deviance = 25 * (np.log(2 * np.pi * np.mean((y - fitted[-1]) ** 2)) + 1)
    assert chosen.values[0] == pytest.approx(deviance + np.log(25) * df, abs=0.01)


@pytest.mark.parametrize("p", [8, 90])
def test_evidence_maximises_the_marginal_likelihood_off_the_grid(p):
    X, y = problem(50, p, seed=2)
    contrasts = np.linalg.svd(np.ones((50, 1)))[0][:, 1:]
    Z, t = contrasts.T @ X, contrasts.T @ y

    def minus_twice_log(log_lam):
        C = np.eye(49) + Z @ Z.T / (50 * np.exp(log_lam))
        return 49 * np.log(t @ np.linalg.solve(C, t)) + np.linalg.slogdet(C)[1]

    best = np.exp(minimize_scalar(minus_twice_log, bounds=(-8, 5)).x)
    assert sh.Ridge(lam="evidence", standardize=False).fit(X, y).lam_ == pytest.approx(best, rel=1e-3)


def test_logistic_evidence_recovers_the_prior():
    rng = np.random.default_rng(0)
    X, truth = rng.normal(size=(1500, 60)), rng.normal(0, 0.2, 60)
    model = sh.LogisticRegression(lam="evidence").fit(X, X @ truth + rng.logistic(size=1500) > 0)
    assert sh.prior_scale(model.lam_, 1500) == pytest.approx(truth.std(), rel=0.15)


@pytest.mark.parametrize("lam", ["aic", "bic"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_saturated_fit_never_wins_on_wide_data(l1_ratio, lam):
    X, y = problem(60, 400)
    chosen = choose(X, y, lam=lam, l1_ratio=l1_ratio)
    assert chosen.df[chosen.values.argmin()] < 30
    assert l1_ratio == 0 or chosen.path.coefs[chosen.values.argmin(), :2].all()


@pytest.mark.parametrize("family", ["gaussian", "logistic"])
@pytest.mark.parametrize(("lam", "l1_ratio"), [("bic", 1), ("aic", 0.5), ("evidence", 0)])
def test_weighted_sparse_rows_equal_repeated_dense_ones(lam, l1_ratio, family):
    X, y = problem()
    y, weights = y if family == "gaussian" else y > 0, np.random.default_rng(0).integers(0, 4, 100)
    settings = {"lam": lam, "l1_ratio": l1_ratio, "family": family}
    weighted = choose(sp.csr_array(X), y, weights, **settings)
    repeated = choose(X.repeat(weights, 0), y.repeat(weights), **settings)
    assert weighted.solution.lams == pytest.approx(repeated.solution.lams, rel=1e-3)


@pytest.mark.parametrize("model", [sh.Lasso(lam="bic"), sh.Ridge(lam="aic"), sh.Ridge(lam="evidence")])
def test_the_grid_does_not_decide_for_a_clean_or_constant_target(model):
    X, y = problem()
    np.testing.assert_allclose(model.fit(X, X[:, 0] + 1e-6 * y).coef_, np.eye(8)[0], atol=1e-5)
    assert not model.fit(X, np.full(100, 3.0)).coef_.any()


def test_evidence_under_an_l1_penalty_is_refused():
    with pytest.raises(InputError, match="lam='bic'"):
        sh.Lasso(lam="evidence").fit(*problem())


@pytest.mark.parametrize(
    ("settings", "targets"),
    [
        ({"lower": 0, "upper": 1.5}, 1),
        ({"lower": 0, "l1_ratio": 0}, 1),
        ({"feature_groups": [0, 0, 1, 1, 1, 2, 2, 3]}, 1),
        ({"feature_groups": [0, 0, 1, 1, 1, 2, 2, 3], "l1_ratio": 0.5, "relax": 0.4}, 1),
        ({"feature_groups": [0, 0, 0, 1, 1, 1, 2, 2], "within_groups": 0.5}, 1),
        ({"l1_ratio": 1}, 2),
        ({"l1_ratio": 0}, 2),
    ],
)
def test_degrees_of_freedom_allow_for_bounds_groups_relaxing_and_several_targets(settings, targets):
    X, y = problem(30)
    y = y if targets == 1 else np.column_stack([y, X[:, 0] + problem(30, seed=1)[1]])
    settings = {"l1_ratio": 1, "standardize": False} | settings

    def fitted(target):
        return sh.ElasticNet(lam=0.3, **settings).fit(X, target).predict(X).ravel()

    moves = np.eye(y.size).reshape(-1, *y.shape) * 1e-4
    df = np.trace(np.array([fitted(y + move) for move in moves]) - fitted(y)) / 1e-4
    assert choose(X, y, lam="aic", lams=[0.3], **settings).df[0] == pytest.approx(df, abs=0.01)


def test_cox_bic_counts_events_and_no_intercept():
    X, y = problem()
    survival = np.column_stack([np.exp(-y), np.arange(100) % 4 == 0])
    aic, bic = (choose(X, survival, family="cox", lam=name, lams=[0.05]) for name in ("aic", "bic"))
    assert bic.df[0] == np.count_nonzero(bic.path.coefs[0]) > 0
    assert bic.values[0] - aic.values[0] == pytest.approx((np.log(25) - 2) * bic.df[0])


@pytest.mark.parametrize("family", ["gamma", "tweedie"])
def test_amounts_are_scored_by_deviance_over_the_chosen_fits_pearson_dispersion(family):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 8))
    y, power = 1000 * rng.gamma(3, np.exp(X[:, 0] - X[:, 1])), 2 if family == "gamma" else 1.5
    chosen = choose(X, y, family=family, lam="bic")
    at, path = chosen.values.argmin(), chosen.path
    mean = np.exp(X @ path.coefs[at] + path.intercepts[at])
    dispersion = ((y - mean) ** 2 / mean**power).sum() / (300 - chosen.df[at])
    assert chosen.values == pytest.approx(300 * path.training_error / dispersion + np.log(300) * chosen.df)
    assert path.coefs[at, :2].all()


def test_a_relaxed_fit_pays_for_its_search_on_wide_noise():
    rng = np.random.default_rng(0)
    model = sh.Lasso(lam="bic", relax=0.0).fit(rng.normal(size=(60, 400)), rng.normal(size=60))
    assert not model.coef_.any()
