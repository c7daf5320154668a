"""Intervals for predictions."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import shrinkage as sh

sys.path.insert(0, str(Path(__file__).parents[2]))  # the benchmarks are not part of the installed package

from benchmarks.inference import means

N, NEW = 2000, 20_000


def columns(p=4):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N + NEW, p))
    return rng, X, 0.6 * X[:, 0] - 0.4 * X[:, 1]


def held(model, X, y, level=0.9, exposure=None):
    """For the new rows: whether each is within its interval, and the intervals' ends."""
    train, new = (
        {} if exposure is None else {"exposure": exposure[rows]} for rows in (slice(N), slice(N, None))
    )
    low, high = model.fit(X[:N], y[:N], **train).predict_interval(X[N:], level, **new)
    return (low <= y[N:]) & (y[N:] <= high), low, high


@pytest.mark.parametrize("model", [sh.Lasso(), sh.Ridge(lam=0), sh.Lasso(lam="bic")], ids=repr)
def test_skewed_noise_that_grows_with_a_column_is_covered_at_both_of_its_ends(model):
    rng, X, eta = columns()
    inside = held(model, X, eta + np.exp(X[:, 3] / 2) * (rng.gamma(2, size=N + NEW) - 2))[0]
    assert inside.mean() == pytest.approx(0.9, abs=0.02)
    for rows in (X[N:, 3] < -1, X[N:, 3] > 1):
        assert inside[rows].mean() == pytest.approx(0.9, abs=0.045)


def test_a_robust_fit_covers_heavy_tails():
    rng, X, eta = columns()
    inside = held(sh.HuberRegression(), X, eta + rng.standard_cauchy(N + NEW))[0]
    assert inside.mean() == pytest.approx(0.9, abs=0.02)


def test_overdispersed_counts_get_whole_numbers_that_follow_the_exposure():
    rng, X, eta = columns()
    exposure = rng.choice([0.2, 50], N + NEW)
    y = rng.poisson(exposure * np.exp(eta) * rng.gamma(3, 1 / 3, N + NEW))
    inside, low, high = held(sh.PoissonRegression(), X, y, exposure=exposure)
    assert low.min() == 0 and not (high % 1).any()
    assert inside[exposure[N:] > 1].mean() == pytest.approx(0.9, abs=0.03)
    assert inside[exposure[N:] < 1].mean() > 0.9


@pytest.mark.parametrize("model", [sh.GammaRegression(), sh.TweedieRegression(lam=0)], ids=repr)
def test_amounts_are_covered_at_short_and_long_exposures(model):
    rng, X, eta = columns()
    exposure, mean = rng.choice([1, 20], N + NEW), np.exp(eta)
    if isinstance(model, sh.GammaRegression):
        y = 1000 * rng.gamma(exposure, mean)
    else:
        y = 1000 * rng.gamma(rng.poisson(2 * exposure * np.sqrt(mean)), np.sqrt(mean))
    inside, low, _ = held(model, X, y, 0.8, exposure)
    assert low.min() >= 0
    assert inside[exposure[N:] > 1].mean() == pytest.approx(0.8, abs=0.035)
    assert 0.77 < inside[exposure[N:] == 1].mean() < 0.9


def test_a_log_target_is_covered_on_its_own_scale():
    rng, X, eta = columns()
    inside, low, _ = held(sh.Ridge(log_target=True), X, np.exp(eta + rng.normal(size=N + NEW)))
    assert low.min() > 0 and inside.mean() == pytest.approx(0.9, abs=0.02)


def test_the_unpenalised_mean_has_the_textbook_interval():
    rng, X, eta = columns()
    X, y = X[:30] + 1000, eta[:30] + rng.normal(size=30)
    model, Z = sh.Ridge(lam=0).fit(X, y), np.column_stack([np.ones(30), X - 1000])
    variance = np.square(y - model.predict(X)).sum() / 25 * np.diag(Z @ np.linalg.pinv(Z))
    expected = stats.t.interval(0.95, 25, model.predict(X), np.sqrt(variance))
    np.testing.assert_allclose(model.predict_interval(X, noise=False), expected, atol=1e-6)


def test_a_probability_has_the_interval_of_its_log_odds():
    x, y = np.repeat([0.0, 0, 1, 1], [30, 10, 15, 45]), np.repeat([0, 1, 0, 1], [30, 10, 15, 45])
    ends = sh.LogisticRegression(lam=0).fit(x[:, None], y).predict_interval([[1.0]])
    odds = np.exp(stats.norm.interval(0.95, np.log(3), np.sqrt(1 / 15 + 1 / 45)))
    np.testing.assert_allclose(np.ravel(ends), odds / (1 + odds), rtol=1e-5)


@pytest.mark.parametrize("effects", ["tail", "faint"])
@pytest.mark.parametrize(
    "model", ["lasso, cv", "lasso, 1se", "lasso, bic", "ridge, 1se", "logistic lasso, 1se", "Cox lasso, bic"]
)
def test_a_penalised_mean_is_covered_on_average_though_small_effects_are_dropped(model, effects):
    assert 0.85 < means.held(means.MODELS[model], effects, rows=300, columns=20, draws=15) < 0.97


def test_a_path_that_was_cut_short_gives_no_interval_for_the_mean():
    rng, X, eta = columns()
    X, y = X[:200], eta[:200] + rng.normal(size=200)
    for model in (sh.Lasso(max_features=1), sh.Lasso(budget=0.1)):
        with pytest.raises(sh.InputError, match="without budget or max_features"):
            model.fit(X, y).predict_interval(X, noise=False)


@pytest.mark.parametrize("model", [sh.PoissonRegression(), sh.TweedieRegression()], ids=repr)
@pytest.mark.parametrize("noise", [True, False])
def test_no_exposure_has_no_claims(model, noise):
    rng, X, eta = columns()
    model.fit(X[:200], rng.poisson(np.exp(eta[:200])), exposure=np.ones(200))
    low, high = model.predict_interval(X[:2], 0.9, noise=noise, exposure=[0, 50])
    assert low[0] == high[0] == 0 < low[1] < high[1]


def test_a_saved_or_pickled_model_of_a_table_gives_the_same_intervals(tmp_path):
    rng, X, eta = columns()
    table = pd.DataFrame(X[:N], columns=list("abcd")).assign(town=rng.choice(list("xyz"), N))
    table.loc[:50, "a"] = np.nan
    y = pd.Series(eta[:N] + rng.normal(size=N) * np.where(table["town"] == "z", 4, 1)).mask(table.index < 9)
    model = sh.Lasso().fit(table, y)
    model.save(tmp_path / "model.json")
    for other in (sh.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        for noise in (True, False):
            np.testing.assert_array_equal(
                other.predict_interval(table, noise=noise), model.predict_interval(table, noise=noise)
            )
    low, high = model.predict_interval(table)
    widths = pd.Series(high - low).groupby(table["town"]).mean()
    assert widths["z"] / widths["x"] == pytest.approx(4, rel=0.2)


def test_a_file_whose_intervals_read_an_absent_feature_is_refused(tmp_path):
    rng, X, eta = columns()
    sh.Ridge().fit(X[:N], eta[:N] + rng.normal(size=N)).save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text())
    saved["intervals"]["mean"]["features"][0] = 99
    path.write_text(json.dumps(saved))
    with pytest.raises(sh.InputError, match="'intervals' must"):
        sh.load(path)


def test_intervals_that_a_model_cannot_give_are_refused_with_the_remedy():
    rng, X, eta = columns()
    X, y = X[:60], eta[:60] + rng.normal(size=60)
    old = sh.load(Path(__file__).parent / "version-1" / "tweedie" / "model.json")
    for model, level, remedy in [
        (old, 0.9, "version 0.1"),
        (sh.Ridge(lam=0.1).fit(X, y), 0.9, "lam='cv'"),
        (sh.Ridge().fit(X, y), 0.99, "needs 199 held-out rows"),
        (sh.Ridge().fit(X, y), 90, "between 0 and 1"),
        (sh.Ridge().fit(X, X[:, :2]), 0.9, "one target"),
    ]:
        with pytest.raises(sh.InputError, match=remedy):
            model.predict_interval(X, level)


def test_an_additive_model_covers_new_rows_and_its_curve():
    rng, X, _ = columns(3)
    mean = np.sin(2 * X[:, 0]) + X[:, 1] ** 2
    inside = held(model := sh.AdditiveRegressor(), X, mean + np.exp(X[:, 0] / 2) * rng.normal(size=N + NEW))[
        0
    ]
    assert inside.mean() == pytest.approx(0.9, abs=0.02)
    assert inside[X[N:, 0] > 1].mean() == pytest.approx(0.9, abs=0.05)
    low, high = model.predict_interval(X[N:], 0.9, noise=False)
    assert np.mean((low < mean[N:]) & (mean[N:] < high)) == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("pair", [0, 0.5])
def test_an_additive_models_mean_allows_for_its_intercept_and_its_surfaces(pair):
    rng, shares = np.random.default_rng(0), []
    for _ in range(12):
        X = rng.uniform(-1.7, 1.7, (1200, 3))
        mean = X[:, 0] + pair * X[:, 1] * X[:, 2]
        model = sh.AdditiveRegressor(cv=None).fit(X[:1000], mean[:1000] + rng.normal(size=1000))
        low, high = model.predict_interval(X[1000:], 0.9, noise=False)
        shares.append(np.mean((low < mean[1000:]) & (mean[1000:] < high)))
    assert 0.85 < np.mean(shares) < 0.995
